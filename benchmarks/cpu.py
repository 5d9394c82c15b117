"""Where the machine's CPU time went."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from dev.stack import supervision


def processes(service: str) -> list[psutil.Process]:
    roots = [psutil.Process(about["pid"]) for about in supervision.processes(service)]
    return [process for root in roots for process in (root, *root.children(recursive=True))]


def used_by(process: psutil.Process) -> float:
    try:
        times = process.cpu_times()
    except psutil.NoSuchProcess:
        return 0.0
    return times.user + times.system


@contextmanager
def cpu_seconds(*services: str) -> Iterator[dict[str, float]]:
    """Filled at the end, for each service and for the whole machine."""

    def used() -> dict[str, float]:
        machine = psutil.cpu_times()
        servers = {f"cpu_{name.split('-')[0]}": sum(map(used_by, processes(name))) for name in services}
        return servers | {
            "cpu_machine": machine.user + machine.nice + machine.system,
            "cpu_idle": machine.idle,
        }

    before, spent = used(), dict[str, float]()
    yield spent
    spent |= {name: seconds - before[name] for name, seconds in used().items()}
