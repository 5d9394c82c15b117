"""Where the machine's CPU time went."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

from dev.stack import supervision


def processes(service: str) -> list[psutil.Process]:
    roots = [psutil.Process(about["pid"]) for about in supervision.processes(service)]
    return [process for root in roots for process in (root, *root.children(recursive=True))]


def used_by(process: psutil.Process, *, with_ended_children: bool = False) -> float:
    try:
        times = process.cpu_times()
    except psutil.NoSuchProcess:
        return 0.0
    return times.user + times.system + with_ended_children * (times.children_user + times.children_system)


def _used_by_service(name: str) -> float:
    # PostgreSQL has a process for each session.
    return sum(used_by(each, with_ended_children=name == "postgres") for each in processes(name))


@contextmanager
def cpu_seconds(*services: str, others: Callable[[], dict[str, float]] = dict) -> Iterator[dict[str, float]]:
    """Filled at the end, for each service, for what `others` counts, and for the whole machine."""

    def used() -> dict[str, float]:
        machine = psutil.cpu_times()
        servers = {f"cpu_{name.split('-')[0]}": _used_by_service(name) for name in services}
        return (
            servers
            | others()
            | {
                "cpu_machine": machine.user + machine.nice + machine.system,
                "cpu_idle": machine.idle,
            }
        )

    before, spent = used(), dict[str, float]()
    yield spent
    spent |= {name: seconds - before[name] for name, seconds in used().items()}
