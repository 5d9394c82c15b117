"""A run's log: progress while a split loads, and the outcome at the end."""

import logging
import time
from collections.abc import Sequence
from datetime import timedelta

from rowferry.core.task_messages import SplitResult
from rowferry.core.wording import counted, counts, summary
from rowferry.model.stats import Stats
from rowferry.sources.base import Split
from rowferry.state.records import Outcome

log = logging.getLogger(__name__)

# The first pages say little about the rate.
SECONDS_BEFORE_A_LINE = 2
SECONDS_BETWEEN_LINES = 10


class Progress:
    def __init__(self, split: Split, read_before: int) -> None:
        self._split = split
        self._read_before = read_before
        self._began = time.monotonic()
        self._next_line_at = self._began + SECONDS_BEFORE_A_LINE

    def log(self, stats: Stats) -> None:
        now = time.monotonic()
        if now < self._next_line_at or stats.read >= self._split.rows > 0:
            return
        self._next_line_at = now + SECONDS_BETWEEN_LINES
        rate = max((stats.read - self._read_before) / (now - self._began), 1e-3)
        line = f"{stats.read:,} rows, {rate:,.0f} a second"
        if rows := self._split.rows:
            left = timedelta(seconds=round((rows - stats.read) / rate))
            line = f"{stats.read:,} of about {rows:,} rows, {rate:,.0f} a second, {left} left"
        log.info("Split %s: %s.", self._split.label, line)


def log_outcome(job: str, outcome: Outcome, splits: Sequence[SplitResult]) -> None:
    log.info("Outcome of job '%s': %s of %s.", job, outcome.mode, outcome.generation)
    for split in splits:
        log.info("  %s: %s", split.label, summary(split.stats))
    log.info(
        "  Total: %s in %.1f s, %s.", counts(outcome.total), outcome.seconds, counted(outcome.splits, "split")
    )
    if paused := outcome.total.throttled_seconds:
        log.info("  The splits paused for %.1f s in all, to spare the database.", paused)
    for sample in outcome.total.samples.get("rejected", ()):
        log.warning("  Rejected %s", sample)
