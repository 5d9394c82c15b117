"""What each kind of fault does. Nothing here knows of Airflow: a strike needs a site and a held request."""

import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any

import psutil

from dev.chaos import ddl, traffic
from dev.chaos.damage import SearchDamage, damage_of
from dev.chaos.databases.base import REFUSALS
from dev.chaos.faults import BREAKDOWNS, Fault, Kind
from dev.chaos.overlaps import Overlaps
from dev.chaos.servers import Server
from dev.chaos.site import Site
from dev.chaos.sql_proxy import Statement
from dev.stack.commands import say

# A status and a body, or None to hang up.
Answer = tuple[int, bytes] | None

MAX_STORM = 5
MAX_STALL_SECONDS = 3
_STORMS = {Kind.STORM_429: 429, Kind.STORM_503: 503}
_KILLS_AFTER = (Kind.KILL_AFTER_CREATE, Kind.KILL_AFTER_SWAP)
_KILLS = (Kind.KILL_PLAN, Kind.KILL_LOAD, Kind.KILL_VERIFY, Kind.KILL_PUBLISH, Kind.KILL_BEFORE_SWAP)
# These decide what becomes of the request, so only one can strike at each.
ON_THE_ANSWER = {
    *_STORMS,
    *_KILLS,
    *_KILLS_AFTER,
    *(Kind.STALL, Kind.LOSE_REQUEST, Kind.LOSE_ANSWER, Kind.REFUSE_WRITE),
}
_OVERLAPS = {
    Kind.OTHER_SYNC: "sync",
    Kind.OTHER_BACKFILL: "backfill",
    Kind.OTHER_RECONCILE: "reconcile",
    Kind.OTHER_REBUILD: "rebuild",
    Kind.NEIGHBOURS_RUN: "neighbour",
}
_DDL = {
    Kind.TOGGLE_INDEX: ddl.toggle_index,
    Kind.TOGGLE_COLUMN: ddl.toggle_column,
    Kind.RETYPE_JOIN: ddl.retype_join,
    Kind.REWRITE_TABLE: ddl.rewrite_table,
    Kind.SWAP_TABLE: ddl.swap_table,
}


def waits_for(fault: Fault, request: Any) -> bool:
    if isinstance(request, Statement):
        if fault.kind is Kind.LOSE_ANSWER:
            return request.commits_a_write
        # While a statement is held, another run would wait for its transaction's locks.
        return fault.kind in ON_THE_ANSWER or not request.holds_locks
    match fault.kind:
        case Kind.KILL_AFTER_CREATE:
            # On Solr a generation takes two requests, and a task can die after either.
            return traffic.creates_an_index(request) or (
                fault.size >= 0.5 and traffic.uploads_a_configset(request)
            )
        case Kind.KILL_BEFORE_SWAP | Kind.KILL_AFTER_SWAP:
            return bool(request.is_swap)
        case Kind.LOSE_ANSWER:
            return traffic.changes_something(request)
        case Kind.REFUSE_WRITE:
            return bool(request.is_bulk)
        case Kind.OVERWRITE_DOCUMENT:
            # No run can know of an edit to a document that it has compared already.
            return traffic.compares(request)
    if fault.kind in (Kind.DELETE_DOCUMENTS, Kind.ADD_ORPHAN, *BREAKDOWNS):
        return request.is_bulk or traffic.compares(request)
    return True


class Strikes:
    def __init__(self, site: Site, random: Random) -> None:
        self.damage, self.overlaps = damage_of(site, random), Overlaps(site)
        self._site = site
        self._restarts: list[Future[None]] = []
        self._pool = ThreadPoolExecutor()
        self._storm: list[int] = []
        # Strikes on a server take turns, so that one does not fail for another.
        self._turn = threading.Lock()

    def can_strike(self) -> bool:
        """While a server is down, no request could be applied and nothing damaged."""
        return self._site.is_up()

    def beside(self, fault: Fault, request: Any) -> bool:
        """A strike while the request is held. Whether it took effect."""
        with self._turn:
            try:
                return self._site.is_up() and self._beside(fault, request)
            except (AssertionError, *REFUSALS) as refusal:
                # Such as a generation that was just pruned, or a deadlock with the writer.
                say(f"{self._site.name}: '{fault.kind}' is put off: {str(refusal)[:200]}")
                return False

    def answer(self, fault: Fault, request: Any, sender: psutil.Process | None) -> tuple[Answer, bool]:
        """The answer, and whether the fault took effect."""
        # Squared, so that most storms and stalls are short.
        length = fault.size**2
        match fault.kind:
            case Kind.STORM_429 | Kind.STORM_503:
                self._storm += [_STORMS[fault.kind]] * (1 + int(length * (MAX_STORM - 1)))
                return _refusal(_STORMS[fault.kind]), True
            case Kind.STALL:
                time.sleep(MAX_STALL_SECONDS * (0.1 + 0.9 * length**2))
                return request.forward(), True
            case Kind.LOSE_REQUEST:
                return None, True
            case Kind.LOSE_ANSWER:
                answer = request.forward()
                return (None, True) if answer[0] == 200 else (answer, False)
            case Kind.REFUSE_WRITE:
                return self._refuse_write(request, for_a_full_disk=fault.size < 0.3)
        assert sender, "Only a run in a process of its own can be killed."
        if fault.kind in _KILLS_AFTER or (fault.kind is not Kind.KILL_BEFORE_SWAP and fault.size < 0.5):
            answer = request.forward()
            if answer[0] != 200:
                return answer, False
        with suppress(psutil.NoSuchProcess):
            sender.kill()
            return None, True
        return None, False

    def rest_of_a_storm(self) -> Answer:
        return _refusal(self._storm.pop()) if self._storm else None

    def end(self) -> list[str]:
        """Waits for what the strikes began, and gives the failures of overlapping runs."""
        with self._turn:
            while self._restarts:
                self._restarts.pop().result()
            failures = self.overlaps.take_failures()
            self._storm.clear()
            self.damage.lift_blocks()
        return failures

    def _beside(self, fault: Fault, request: Any) -> bool:
        site = self._site
        if mode := _OVERLAPS.get(fault.kind):
            run = self.overlaps.start(mode, fault.size)
            # Either all of it falls between two steps of the held run, or the two race.
            if run and fault.size < 0.4:
                run.result()
            return run is not None
        if change := _DDL.get(fault.kind):
            change(site.database, fault.size)
            return True
        if fault.kind in site.database.own_faults:
            return site.database.strike(fault.kind)
        strikes: dict[Kind, Callable[[], bool]] = {
            Kind.KILL_CONNECTIONS: site.database.kill_connections,
            Kind.RESTART_SOURCE: partial(self._restart, site.source),
            Kind.RESTART_ENGINE: partial(self._restart, site.target),
        }
        return (strikes | self.damage.strikes(request))[fault.kind]()

    def _restart(self, server: Server) -> bool:
        # A run that finds a server down at its start may fail, and an overlapping one must not.
        self.overlaps.wait()
        stopped = threading.Event()
        self._restarts.append(self._pool.submit(server.restart, stopped))
        return stopped.wait()

    def _refuse_write(self, bulk: Any, for_a_full_disk: bool) -> tuple[Answer, bool]:
        assert isinstance(self.damage, SearchDamage)
        engine, index = self.damage.engine, traffic.generation_of(bulk)
        block = "read_only_allow_delete" if for_a_full_disk else "write"
        with self._turn:
            # The block would fail them too, as it may.
            self.overlaps.wait()
            if not (self._site.is_up() and engine.indexes(index)):
                return bulk.forward(), False
            engine.block(index, block)
            try:
                return bulk.forward(), True
            finally:
                engine.block(index, block, is_on=False)


def _refusal(status: int) -> Answer:
    reason = "injected overload"
    return status, json.dumps({"error": {"type": "overload", "reason": reason, "msg": reason}}).encode()
