"""What the follower runs in: a task of Airflow, or a terminal."""

from collections.abc import Mapping
from typing import Protocol

from rowferry.core.context import JobContext
from rowferry.errors import RowferryError
from rowferry.model.stats import Stats
from rowferry.state.records import Position

# How many repairs a host runs at once on its own machine.
MAX_REPAIRS = 2


class Host(Protocol):
    def jobs(self) -> Mapping[str, JobContext | RowferryError]:
        """Return the jobs to follow by name, as their files are now, or the error that a job's files have.

        The main thread asks several times a second. A value stays the same object until its files change.
        The follower only copies the contexts, and uses their `connections` from many threads.
        """

    def wants_stop(self) -> bool:
        """Tell whether to stop, also because only a new process can run the job's code. Any thread asks."""

    def repair(self, ctx: JobContext, cause: str) -> None:
        """Have the job run in mode auto. Raise RowferryError if the run is known to have failed.

        It is called in a thread of its own, and may return at once or wait for the run. It is called again
        with the same `cause`, at growing intervals, until a run has helped.
        """

    def masked(self, text: str) -> str:
        """Return a text that is to be stored, without the secrets that the host knows of."""

    def report(self, job: str, delivered: Stats, position: Position) -> None:
        """Take what was delivered since the last report, and the stored position. Each job's thread calls."""
