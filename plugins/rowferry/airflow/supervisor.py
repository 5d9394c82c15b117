"""Lets a task's threads ask Airflow's supervisor one at a time, since they share one socket."""

import threading
from typing import Any

# Under `airflow dags test`, a request also hides the channel from other threads until it is answered. So
# Rowferry holds this around each call that may make a request, and not only around the sending.
one_at_a_time = threading.RLock()


class _SharedChannel:
    def __init__(self, channel: Any) -> None:
        self._channel = channel
        self._masked: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)

    def send(self, msg: Any) -> Any:
        # A hook masks its extras each time it connects, which must not wait for an API server that is down.
        secret = repr(msg) if type(msg).__name__ == "MaskSecret" else None
        if secret in self._masked:
            return None
        with one_at_a_time:
            answer = self._channel.send(msg)
        if secret:
            self._masked.add(secret)
        return answer


def share_among_threads() -> None:
    """Make every request of this task take turns, also those of hooks and of the user's Python."""
    from airflow.sdk.execution_time import task_runner

    task_runner.SUPERVISOR_COMMS = _SharedChannel(task_runner.SUPERVISOR_COMMS)  # type: ignore[assignment]


def is_in_process() -> bool:
    """Tell whether `airflow dags test` runs the task in its own process."""
    from airflow.sdk.execution_time import task_runner

    return hasattr(task_runner.SUPERVISOR_COMMS, "supervisor")


def trigger(dag_id: str, run_id: str) -> None:
    """Start a run, unless one has that id. Airflow's public way to do so would end the task."""
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.execution_time.comms import TriggerDagRun

    with one_at_a_time:
        task_runner.SUPERVISOR_COMMS.send(TriggerDagRun(dag_id=dag_id, run_id=run_id))
