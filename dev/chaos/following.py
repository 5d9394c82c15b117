"""The drill for a follower of two jobs. After the last fault both must be right, with no further run."""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from random import Random
from typing import Any

import psutil

from dev.airflow_api import wait_for
from dev.chaos import shop
from dev.chaos.faults import Fault, Kind, Share
from dev.chaos.inspector import Inspector, Outcome
from dev.chaos.scenes import Scenes
from dev.chaos.site import REJECT, Site
from dev.chaos.stamps import Stamper
from dev.chaos.strikes import ON_THE_ANSWER, Answer, Strikes, waits_for
from dev.chaos.watcher import Watcher
from dev.stack.commands import say, tail

# These lead to a run that visits every key, which would also mend what the follower had lost.
_MASKING = {
    Kind.OTHER_RECONCILE: 2,
    Kind.OTHER_REBUILD: 2,
    Kind.TOGGLE_COLUMN: 3,
    Kind.RETYPE_JOIN: 2,
    Kind.REWRITE_TABLE: 1,
    Kind.SWAP_TABLE: 2,
    Kind.DROP_SLOT: 2,
}
_PLAIN = {
    Kind.KILL_LOAD: 4,
    Kind.KILL_CONNECTIONS: 12,
    Kind.END_WALSENDER: 4,
    Kind.OTHER_SYNC: 3,
    Kind.OTHER_BACKFILL: 4,
    Kind.NEIGHBOURS_RUN: 2,
    Kind.TOGGLE_INDEX: 3,
    **dict.fromkeys((Kind.STORM_429, Kind.STORM_503, Kind.STALL, Kind.LOSE_REQUEST, Kind.LOSE_ANSWER), 6),
}
_RESTARTS = {Kind.RESTART_SOURCE: 1, Kind.RESTART_ENGINE: 1}
_ROLLBACKS = (Kind.ROLL_BACK, Kind.ROLL_BACK_EDIT)
_MASKING_SCENES = dict.fromkeys((Kind.EDIT_DEFINITION, *_ROLLBACKS), 2)
_PLAIN_SCENES = dict.fromkeys(
    (
        *(Kind.KILL_IN_FAN_OUT, Kind.KILL_IN_TRANSACTION, Kind.CUT_IN_FAN_OUT, Kind.CUT_IN_TRANSACTION),
        *(Kind.ROTATE_LOG, Kind.EDIT_SETTING, Kind.BREAK_FILE),
        *(Kind.UNDO_MASS_DELETE, Kind.ALLOW_MASS_DELETE, Kind.CUT_OFF_TARGET),
    ),
    2,
)
SCENES = _MASKING_SCENES | _PLAIN_SCENES
# No scene meets a restart, since its own steps need the servers.
ROUNDS = [_PLAIN | _MASKING | _MASKING_SCENES, _PLAIN | _PLAIN_SCENES, _PLAIN | _RESTARTS]
WRITER_PAUSE_SECONDS = 0.3
# The second job's limit, so that a large change takes seconds to arrive.
ROWS_A_SECOND = 100
ROUND_SECONDS, SETTLING_SECONDS = 3600, 300


def rounds_of(
    shares: dict[Kind, Share], own_faults: Collection[Kind], is_short: bool
) -> list[dict[Kind, int]]:
    """Beside a neighbour, each kind strikes half as often, and nothing can be rolled back."""
    is_shared = Kind.NEIGHBOURS_RUN in shares
    kinds = {*shares, *own_faults} | (SCENES.keys() - set(_ROLLBACKS if is_shared else ()))
    return [
        {
            kind: 1 if is_short else math.ceil(count / (2 if is_shared else 1))
            for kind, count in counts.items()
            if kind in kinds
        }
        for counts in ROUNDS
    ]


class Followed:
    """One of the follower's jobs, with those who write to its shop and those who check its target."""

    def __init__(self, site: Site, seed: int, outcome: Outcome) -> None:
        self.site, self.inspector = site, Inspector(site, outcome)
        self.writer, self.stamper = site.writer(seed), Stamper(site, seed)
        self.watcher = Watcher(site, self.stamper, self.inspector)

    def prepare(self, **settings: object) -> None:
        site = self.site
        site.database.allow_following()
        self.stamper.prepare()
        source = _without_clocks(site.job["source"]) | site.database.log_keys
        site.job = site.job | {"source": source, "follow": True}
        site.ferry().run()
        site.job |= settings
        shop.write_job(site.include, site.name, site.job)

    def has_passed(self, moment: datetime) -> bool:
        return bool((self.site.ferry().status().fresh_as_of or moment) > moment)


class FollowerLane:
    """The first job meets the faults of its proxy, and the second job the scenes, at the same time."""

    def __init__(self, site: Site, second: Site, env: dict[str, str], seed: int, *, is_short: bool) -> None:
        self._site, self._env = site, env
        self._random = Random(f"{seed} {site.name} follower")
        self._rounds = rounds_of(site.shares, site.database.own_faults, is_short)
        self.outcome = Outcome()
        self._jobs = [Followed(one, seed + at, self.outcome) for at, one in enumerate((site, second), 2)]
        self._strikes, self._inspector = Strikes(site, self._random), self._jobs[0].inspector
        self._log = site.include / f"{site.name}.follow.log"
        self._process: subprocess.Popen[bytes] | None = None
        self._uptimes: tuple[int | None, ...] = ()
        self._waiting: list[Fault] = []
        self._turn = threading.Lock()

    def play(self) -> None:
        first, second = self._jobs
        second.site.seed()
        first.prepare()
        second.prepare(max_rows_per_second=ROWS_A_SECOND)
        scenes = Scenes(second.site, second.stamper, second.inspector, first.site, self._kill, self._cut)
        self._site.proxy.rule = self._meet
        try:
            with first.watcher.running(), second.watcher.running():
                for counts in self._rounds:
                    self._play_round(counts, scenes)
        except TimeoutError as error:
            self._violate(str(error))
        finally:
            self._kill(with_its_runs=True)
        self.outcome.changes = sum(job.writer.committed + len(job.stamper.commits) for job in self._jobs)

    def _play_round(self, counts: dict[Kind, int], scenes: Scenes) -> None:
        random, began, reconciled_at = self._random, time.monotonic(), self._reconciled_at()
        kinds = [kind for kind, count in counts.items() for _ in range(count)]
        random.shuffle(kinds)
        with ExitStack() as stack:
            for job in self._jobs:
                stack.enter_context(job.writer.running(WRITER_PAUSE_SECONDS))
                stack.enter_context(job.stamper.running())
            # Among scenes the other faults are spread out, so that they last about as long.
            spared = 8 if counts.keys().isdisjoint(SCENES) else 80
            self._waiting = [
                Fault(kind, "follow", "follow", random.randrange(spared), random.random())
                for kind in kinds
                if kind not in SCENES
            ]
            pool = stack.enter_context(ThreadPoolExecutor(1))
            playing = pool.submit(self._play_scenes, scenes, [kind for kind in kinds if kind in SCENES])
            wait_for(lambda: self._keep_going() and self._is_over(playing), "the last fault", ROUND_SECONDS)
            self._inspector.require("overlapping runs that failed", self._strikes.end())
        keeps_log = self._site.database.keeps_log
        wait_for(lambda: self._keep_going() and keeps_log(), "a new replication slot", SETTLING_SECONDS)
        stopped_at = datetime.now(UTC)
        for job in self._jobs:
            self._check_settled(job, stopped_at)
        if counts.keys().isdisjoint(_MASKING) and self._reconciled_at() != reconciled_at:
            self._violate("the follower needed a reconcile")
        say(f"{self._site.name}: followed through {len(kinds)} faults in {time.monotonic() - began:.0f} s")

    def _play_scenes(self, scenes: Scenes, kinds: list[Kind]) -> None:
        for kind in kinds:
            say(f"{self._site.name}: {kind}")
            scenes.play(kind)
            self.outcome.faults[kind] += 1

    def _is_over(self, playing: Future[None]) -> bool:
        return playing.done() and not (playing.result() or self._waiting)

    def _check_settled(self, job: Followed, stopped_at: datetime) -> None:
        """Once it says that it is fresh, all must be right. Only a reject may wait for its next try."""
        wait_for(
            lambda: self._keep_going() and job.has_passed(stopped_at),
            f"{job.site.name} to be fresh",
            SETTLING_SECONDS,
        )
        deadline = time.monotonic() + SETTLING_SECONDS
        while self._keep_going() and job.site.rejects() != {REJECT} and time.monotonic() < deadline:
            time.sleep(1)
        job.inspector.check_equal("after following")
        job.watcher.look()

    def _reconciled_at(self) -> list[datetime]:
        return [job.site.ferry().status().reconciled_at for job in self._jobs]

    def _keep_going(self) -> bool:
        """Starts the follower again once it has ended, as Airflow would."""
        site, process = self._site, self._process
        if (process and process.poll() is None) or not site.is_up():
            return True
        uptimes = site.source.uptime(), site.target.uptime()
        if process and process.returncode != -signal.SIGKILL and uptimes == self._uptimes:
            self._violate("the follower failed")
        with self._log.open("a") as log:
            command = [sys.executable, "-m", "rowferry", "follow", *(job.site.name for job in self._jobs)]
            self._process = subprocess.Popen(command, env=os.environ | self._env, stdout=log, stderr=log)
        self._uptimes = uptimes
        self.outcome.runs += 1
        return True

    def _kill(self, *, with_its_runs: bool = False) -> None:
        if (process := self._process) and process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for run in psutil.Process(process.pid).children() if with_its_runs else ():
                    run.kill()
            process.kill()
            process.wait()

    def _cut(self) -> None:
        for job in self._jobs:
            job.site.database.kill_connections()

    def _violate(self, what: str) -> None:
        self._inspector.violate(f"{what}\n{tail(self._log.read_text())}")

    def _meet(self, request: Any) -> Answer:
        with self._turn:
            if refusal := self._strikes.rest_of_a_storm():
                return refusal
            fault = self._waiting[0] if self._waiting and self._strikes.can_strike() else None
            if fault and waits_for(fault, request):
                fault.spared -= 1
                if fault.spared < 0 and fault.kind in ON_THE_ANSWER and (sender := self._sender()):
                    answer, has_struck = self._strikes.answer(fault, request, sender)
                    self._count(has_struck)
                    return answer
                if fault.spared < 0 and fault.kind not in ON_THE_ANSWER:
                    self._count(self._strikes.beside(fault, request))
        forwarded: Answer = request.forward()
        return forwarded

    def _sender(self) -> psutil.Process | None:
        """None if the follower has been killed since it sent its request."""
        with suppress(psutil.NoSuchProcess):
            if (process := self._process) and process.returncode is None:
                return psutil.Process(process.pid)
        return None

    def _count(self, has_struck: bool) -> None:
        if has_struck:
            self.outcome.faults[self._waiting.pop(0).kind] += 1


def _without_clocks(relation: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in relation.items() if key not in ("updated_at", "changed")}
    return kept | {"children": {name: _without_clocks(one) for name, one in kept.get("children", {}).items()}}
