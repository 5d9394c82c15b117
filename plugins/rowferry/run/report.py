"""What people read: progress while a split loads, and the report at the end of a run."""

import logging
import time
from collections.abc import Sequence
from datetime import timedelta

from rowferry.run.messages import SplitResult
from rowferry.sources.base import Split
from rowferry.state import Report
from rowferry.tally import Tally

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 10
_ALWAYS = ("read", "written", "rejected")
_IF_ANY = {
    "unchanged": "unchanged",
    "deleted": "deleted",
    "dropped": "dropped by steps",
    "zero_dates": "zero dates left out",
    "missing": "missing",
    "stale": "stale",
    "extra": "extra",
    "waiting": "waiting for the next sync",
    "known_rejects": "known rejects",
}


class Progress:
    def __init__(self, split: Split, read_before: int) -> None:
        self._split = split
        self._read_before = read_before
        self._began = time.monotonic()
        self._next_line_at = self._began

    def log(self, tally: Tally) -> None:
        now = time.monotonic()
        if now < self._next_line_at or tally.read >= self._split.rows > 0:
            return
        self._next_line_at = now + SECONDS_BETWEEN_LINES
        rate = max((tally.read - self._read_before) / (now - self._began), 1e-3)
        line = f"{tally.read:,} rows, {rate:,.0f} a second"
        if rows := self._split.rows:
            left = timedelta(seconds=round((rows - tally.read) / rate))
            line = f"{tally.read:,} of about {rows:,} rows, {rate:,.0f} a second, {left} left"
        log.info("Split %s: %s.", self._split.label, line)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def counts(tally: Tally) -> str:
    shown = [f"{getattr(tally, name):,} {name}" for name in _ALWAYS]
    shown += [f"{getattr(tally, name):,} {words}" for name, words in _IF_ANY.items() if getattr(tally, name)]
    return ", ".join(shown)


def summary(tally: Tally) -> str:
    return (
        f"{counts(tally)} in {tally.seconds:.1f} s (reading {tally.read_seconds:.1f}, "
        f"transforming {tally.transform_seconds:.1f}, waiting for the target {tally.target_seconds:.1f})"
    )


def log_report(job: str, report: Report, splits: Sequence[SplitResult]) -> None:
    log.info("Report of job '%s': %s of %s.", job, report.mode, report.generation)
    for split in splits:
        log.info("  %s: %s", split.label, summary(split.tally))
    log.info(
        "  Total: %s in %.1f s, %s.", counts(report.total), report.seconds, counted(report.splits, "split")
    )
    for sample in report.total.samples.get("rejected", ()):
        log.warning("  Rejected %s", sample)
