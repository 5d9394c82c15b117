"""Decides when a follower under `airflow dags test` has delivered the changes so far."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime

from rowferry.model.stats import Stats
from rowferry.state.records import Position

# How long to wait for a job that makes no progress, such as one that was never built.
PATIENCE_SECONDS = 20.0


class Backlog:
    def __init__(self) -> None:
        self._began = datetime.now(UTC)
        self._caught_up: set[str] = set()
        self._moved_at = time.monotonic()

    def note(self, job: str, delivered: Stats, position: Position) -> None:
        heartbeat = position.follower
        if position.as_of >= self._began and not (heartbeat and (heartbeat.gap or heartbeat.queued)):
            self._caught_up.add(job)
        elif delivered.read or delivered.deleted:
            self.note_progress()

    def note_progress(self) -> None:
        self._moved_at = time.monotonic()

    def is_over(self, jobs: Iterable[str]) -> bool:
        return self._caught_up.issuperset(jobs) or time.monotonic() - self._moved_at > PATIENCE_SECONDS
