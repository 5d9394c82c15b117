"""Commits at a steady rate, each timed until a search shows it."""

import math
import random
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from threading import Event
from typing import NamedTuple, Protocol

from benchmarks.cpu import cpu_seconds
from benchmarks.engines import Indexes
from benchmarks.following.searches import Probe
from benchmarks.following.writer import MAX_COMMITS, Row, Sign, Writer
from benchmarks.results import BenchmarkError, Measurement

RATE = 100
# The writer sends what is due at most this often.
WRITE_INTERVAL = 0.005
# With more signs than this the probe looks less often, so that it costs no more when a side is behind.
FEW_SIGNS = 200
# The load goes on for up to this long after the last timed commit, or that one would find an idle machine.
TAIL_SECONDS = 2.0
POLL_SECONDS = 0.05
PATIENCE_SECONDS = 180


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1] if values else 0.0


class Follower(Protocol):
    """What delivers the changes."""

    def check(self) -> None:
        """Raise if it has ended."""

    def cpu_seconds(self) -> dict[str, float]: ...

    def peak_mb(self) -> float: ...


class Commit(NamedTuple):
    """When a commit should have been sent at the steady rate, and when it was."""

    due: float
    sent: float


@dataclass
class Delays:
    rate: float
    commits: int = 0
    seconds: float = 0.0
    # Of the timed commits, from when each was due. One that never showed counts as long as it was waited for.
    each: list[float] = field(default_factory=list)
    # The same from when each was sent, which leaves out how late the writer was.
    since_sent: list[float] = field(default_factory=list)
    unseen: int = 0
    waiting: dict[Sign, Commit] = field(default_factory=dict)
    seen: list[Sign] = field(default_factory=list)
    # Deletions that are not timed, since the guard holds them.
    held: dict[Sign, Commit] = field(default_factory=dict)
    # The time between two answers of the probe, by which a delay may be too long.
    looks: list[float] = field(default_factory=list)
    cpu: dict[str, float] = field(default_factory=dict)

    @property
    def made_rate(self) -> float:
        return self.commits / self.seconds

    @property
    def kept_rate(self) -> bool:
        return self.commits >= 0.97 * self.rate * self.seconds - 1

    def percentile(self, percent: int) -> float:
        return percentile(self.each, percent)

    def longest_wait(self) -> float:
        return time.monotonic() - min((each.due for each in self.waiting.copy().values()), default=math.inf)

    def count(self, commit: Commit) -> None:
        now = time.monotonic()
        self.each.append(now - commit.due)
        self.since_sent.append(now - commit.sent)

    def details(self) -> dict[str, float]:
        late = [whole - part for whole, part in zip(self.each, self.since_sent, strict=False)]
        return {
            **{"p99": self.percentile(99), "longest": self.percentile(100), "unseen": self.unseen},
            **{"rate": self.rate, "made_rate": self.made_rate, "lasted": self.seconds},
            "writer_late_p99": percentile(late, 99),
            **{"probe_median": percentile(self.looks, 50), "probe_p99": percentile(self.looks, 99)},
            **self.cpu,
        }

    def measurement(self, name: str, documents: int, **more: float) -> Measurement:
        details = self.details() | {"documents": documents} | more
        note = "" if self.kept_rate else f"the writer made only {self.made_rate:.0f} a second"
        return Measurement(name, len(self.each), [self.percentile(50)], note=note, details=details)


@dataclass
class Load:
    writer: Writer
    indexes: Indexes
    # The index of each job.
    names: Sequence[str]
    follower: Follower
    look_interval: float = 0.02
    # At a higher rate a random sample is timed, so that searching costs no more.
    timed_rate: float = RATE
    holds_deletions: bool = False
    # If set, commits that don't show are no error, and are given up when none has shown for so long.
    patience: float | None = None

    def lasting(self, seconds: float, rate: float = RATE) -> Delays:
        return self.during(lambda _: self.pause(seconds), rate)

    def warm_up(self, seconds: float, rate: float = RATE) -> None:
        """Wait until the follower delivers, and then warm it and the engine to small writes."""
        self.lasting(POLL_SECONDS)
        self.lasting(seconds, rate)

    def during(self, event: Callable[[Delays], object], rate: float = RATE) -> Delays:
        """Time the commits until `event` returns."""
        run = _Run(self, Delays(rate))
        delays, job = run.delays, self.indexes.job
        with ThreadPoolExecutor(2) as pool:
            try:
                with cpu_seconds(job.server, job.engine, others=self.cpu_seconds) as delays.cpu:
                    began = time.monotonic()
                    threads = [pool.submit(run.write, began), pool.submit(run.search)]
                    event(delays)
                    run.ended = time.monotonic()
                    delays.seconds, delays.commits = run.ended - began, run.made
                # A writer that is behind still owes commits that were due, and these count.
                self._wait(lambda: run.owes_none and not delays.waiting, TAIL_SECONDS, threads)
                run.stop_writing.set()
                threads[0].result()
                self._drain(lambda: len(delays.waiting), threads[1:])
            finally:
                run.stop_writing.set()
                run.stop_searching.set()
            threads[1].result()
        self._refuse_unseen(delays.waiting)
        self.until_shown(run.untimed.values())
        delays.unseen = len(delays.waiting)
        for commit in delays.waiting.values():
            delays.count(commit)
        return delays

    def missing(self, signs: Iterable[Sign]) -> set[Sign]:
        """Return those that don't show now. A sign is left out if a later change may have removed it."""
        wanted = set(signs)
        with closing(Probe(self.indexes, self.names)) as probe:
            wanted -= set(probe.shown(wanted))
        return {sign for sign in wanted if self.writer.latest.get(sign.row, sign) == sign}

    def until_shown(self, signs: Iterable[Sign]) -> None:
        left = set(signs)

        def count() -> int:
            left.intersection_update(self.missing(left))
            return len(left)

        self._drain(count)
        self._refuse_unseen(left)

    def until(self, condition: Callable[[], object], what: str, interval: float = 0.25) -> None:
        if not self._wait(condition, PATIENCE_SECONDS * 4, interval=interval):
            raise BenchmarkError(f"Waited in vain for {what}.")

    def pause(self, seconds: float) -> None:
        self._wait(lambda: False, seconds)

    def cpu_seconds(self) -> dict[str, float]:
        """Return the follower's, this program's, and the part of the database's that the writer causes."""
        own = {"cpu_bench": time.process_time(), "cpu_for_writer": self.writer.server_cpu_seconds()}
        return self.follower.cpu_seconds() | own

    def _refuse_unseen(self, signs: Collection[Sign]) -> None:
        if signs and not self.patience:
            raise BenchmarkError(f"{len(signs)} commits never showed, such as {next(iter(signs))}.")

    def _drain(self, count: Callable[[], int], threads: Sequence[Future[None]] = ()) -> None:
        """Wait until the count is 0, for as long as it keeps falling."""

        def falls_below(before: int) -> bool:
            return self._wait(lambda: count() < before, self.patience or PATIENCE_SECONDS, threads)

        while (left := count()) and falls_below(left):
            pass

    def _wait(
        self,
        condition: Callable[[], object],
        seconds: float,
        threads: Sequence[Future[None]] = (),
        interval: float = POLL_SECONDS,
    ) -> bool:
        deadline = time.monotonic() + seconds
        while not condition():
            self.follower.check()
            for thread in threads:
                with suppress(TimeoutError):
                    thread.result(0)
            if time.monotonic() > deadline:
                return False
            time.sleep(interval)
        return True


class _Run:
    """The two threads of one load."""

    def __init__(self, load: Load, delays: Delays) -> None:
        self._load, self._writer, self.delays = load, load.writer, delays
        self._random = random.Random(1)
        self.stop_writing, self.stop_searching = Event(), Event()
        self.made = 0
        # Commits that are due after this are not timed.
        self.ended = math.inf
        self.owes_none = False
        # These are looked for at the end, so that neither the next load nor an audit finds a backlog.
        self.untimed: dict[Row, Sign] = {}

    def write(self, began: float) -> None:
        """Keep to a schedule that is fixed beforehand, whatever the follower or the database does."""
        rate, pause = self.delays.rate, 0.0
        while not self.stop_writing.wait(pause):
            now = time.monotonic()
            due = min(MAX_COMMITS, int((now - began) * rate) + 1 - self.made)
            changes = [change for _ in range(due) if (change := self._writer.change())]
            sent = time.monotonic()
            if changes:
                self._writer.commit([change.sql for change in changes])
            for change in changes:
                self._note(change.sign, Commit(began + self.made / rate, sent))
                self.made += 1
            next_due = began + self.made / rate
            self.owes_none = next_due > self.ended
            earliest = next_due if len(changes) == MAX_COMMITS else max(next_due, now + WRITE_INTERVAL)
            pause = max(0.0, earliest - time.monotonic())

    def _note(self, sign: Sign, commit: Commit) -> None:
        if self._load.holds_deletions and sign.is_deletion:
            self.delays.held[sign] = commit
        elif commit.due <= self.ended and self._random.random() * self.delays.rate <= self._load.timed_rate:
            self.delays.waiting[sign] = commit
        else:
            self.untimed[sign.row] = sign
            self._writer.release(sign)

    def search(self) -> None:
        delays, pause, answered = self.delays, 0.0, time.monotonic()
        with closing(Probe(self._load.indexes, self._load.names)) as probe:
            while not self.stop_searching.wait(pause):
                began, signs = time.monotonic(), list(delays.waiting.copy())
                for sign in probe.shown(signs):
                    delays.count(delays.waiting[sign])
                    delays.seen.append(sign)
                    self._writer.release(sign)
                    del delays.waiting[sign]
                before, answered = answered, time.monotonic()
                if signs:
                    delays.looks.append(answered - before)
                interval = self._load.look_interval * max(1, len(signs) / FEW_SIGNS)
                pause = max(0.0, began + interval - answered)
