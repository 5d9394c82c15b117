"""Picks the runs that tell a job's health: those that cover all keys."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from rowferry.errors import PermanentError
from rowferry.job.params import RunParams
from rowferry.model.modes import Mode
from rowferry.run.failures import failure_stands, is_whole, slot_of


class EndedRun(NamedTuple):
    id: str
    state: str
    conf: Mapping[str, Any] | None


def params_of(conf: Mapping[str, Any] | None) -> RunParams | None:
    """Parse a run's parameters. Return None if they are invalid."""
    try:
        return RunParams.parse(conf or {})
    except PermanentError:
        return None


def whole_runs(runs: Iterable[EndedRun]) -> Iterator[tuple[EndedRun, Mode]]:
    """Yield the runs that cover all keys, each with its requested mode.

    A backfill, or a run with invalid parameters, says nothing about the other keys.
    """
    for run in runs:
        # The two shortcuts avoid validating hundreds of runs, and lists of 100,000 keys.
        if not run.conf:
            yield run, Mode.AUTO
        elif not run.conf.get("keys") and (params := params_of(run.conf)) and is_whole(params):
            yield run, params.mode


def standing_failures(newest_first: Iterable[tuple[EndedRun, Mode]]) -> Iterator[tuple[EndedRun, Mode]]:
    """Yield the failed runs that no later run has made good. The caller knows which of them had a plan."""
    made_good = set()
    for run, mode in newest_first:
        if run.state == "success":
            made_good.add(slot_of(mode))
        elif failure_stands(mode, has_plan=True) and slot_of(mode) not in made_good:
            yield run, mode
