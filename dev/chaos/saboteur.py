"""The fault proxy's rule for one run. A fault strikes while its task waits for an answer."""

import json
import threading
import time
from collections import Counter
from concurrent.futures import Executor, Future
from contextlib import closing, suppress
from typing import Any

import MySQLdb
import psutil

from dev.airflow_api import DagRun
from dev.chaos import traffic
from dev.chaos.faults import Fault, Kind
from dev.chaos.servers import Server
from dev.chaos.traffic import Sender, Senders
from dev.seed.database import connect

# A status and a body, or None to hang up.
Answer = tuple[int, bytes] | None

LONGEST_STORM = 7
LONGEST_STALL_SECONDS = 5
_STORM_STATUS = {Kind.STORM_429: 429, Kind.STORM_503: 503}


class Saboteur:
    def __init__(
        self, run: DagRun, faults: list[Fault], mysql: Server, search: Server, engine: Any, pool: Executor
    ) -> None:
        self.waiting = faults
        self.struck: list[Fault] = []
        # Documents that a try sent although the engine had accepted them before.
        self.redone: Counter[Sender] = Counter()
        self.restarts: list[Future[None]] = []
        self._run, self._mysql, self._search, self._engine, self._pool = run, mysql, search, engine, pool
        self._senders = Senders(run)
        self._accepted: set[str] = set()
        self._storm: list[int] = []
        self._lock = threading.Lock()

    def __call__(self, request: Any) -> Answer:
        with self._lock:
            sender = self._senders.of(request)
            if sender is None:
                return None
            if self._storm:
                return _refusal(self._storm.pop())
            fault = self._due(request, sender)
        answer = self._strike(fault, request, sender) if fault else request.forward()
        if answer and request.is_bulk:
            ids = traffic.accepted_ids(request, *answer)
            with self._lock:
                self.redone[sender] += len(self._accepted.intersection(ids))
                self._accepted.update(ids)
        return answer

    def _due(self, request: Any, sender: Sender) -> Fault | None:
        # While the engine is down, no request could be applied and no index changed.
        if self._search.uptime() is None:
            return None
        fitting = [
            fault for fault in self.waiting if fault.stage == sender.stage and _waits_for(fault, request)
        ]
        for fault in fitting:
            fault.spared -= 1
        due = next((fault for fault in fitting if fault.spared < 0), None)
        if due:
            self.waiting.remove(due)
        return due

    def _strike(self, fault: Fault, request: Any, sender: Sender) -> Answer:
        answer, has_struck = None, False
        try:
            answer, has_struck = self._apply(fault, request, sender)
        finally:
            with self._lock:
                (self.struck if has_struck else self.waiting).append(fault)
        return answer

    def _apply(self, fault: Fault, request: Any, sender: Sender) -> tuple[Answer, bool]:
        """The answer, and whether the fault took effect."""
        match fault.kind:
            case Kind.STORM_429 | Kind.STORM_503:
                self._storm += [_STORM_STATUS[fault.kind]] * (2 + int(fault.size * (LONGEST_STORM - 2)))
                return _refusal(_STORM_STATUS[fault.kind]), True
            case Kind.STALL:
                time.sleep(1 + fault.size * (LONGEST_STALL_SECONDS - 1))
                return request.forward(), True
            case Kind.LOSE_ANSWER:
                return None, request.forward()[0] == 200
            case Kind.READ_ONLY:
                return self._refused_as_read_only(request, for_a_full_disk=fault.size < 0.3), True
            case Kind.KILL_CONNECTIONS:
                killed = self._kill_connections()
                return request.forward(), killed > 0
            case Kind.RESTART_MYSQL:
                self._restart(self._mysql)
                return request.forward(), True
            case Kind.RESTART_ENGINE:
                self._restart(self._search)
                return None, True
        # The rest kill the task: before its request reaches the engine, or after.
        if fault.kind in (Kind.KILL_AFTER_CREATE, Kind.KILL_AFTER_SWAP) or fault.size < 0.5:
            request.forward()
        with suppress(psutil.NoSuchProcess):
            sender.process.kill()
            return None, True
        return None, False

    def _restart(self, server: Server) -> None:
        stopped = threading.Event()
        self.restarts.append(self._pool.submit(server.restart, stopped))
        stopped.wait()

    def _kill_connections(self) -> int:
        """Those of the job, whose MySQL user bears its name."""
        killed = 0
        with self._mysql.steady, closing(connect(self._mysql.connection)) as database:
            cursor = database.cursor()
            cursor.execute(
                "SELECT id FROM performance_schema.processlist WHERE user = %s", [self._run.dag_id]
            )
            for (session,) in cursor.fetchall():
                with suppress(MySQLdb.OperationalError):  # it has ended by itself
                    cursor.execute("KILL %s", [session])
                    killed += 1
        return killed

    def _refused_as_read_only(self, bulk: Any, for_a_full_disk: bool) -> Answer:
        index = traffic.generation_of(bulk)

        def block(is_on: bool) -> None:
            if self._engine.type == "solr":
                self._engine.admin("MODIFYCOLLECTION", collection=index, readOnly=json.dumps(is_on))
            else:
                setting = "read_only_allow_delete" if for_a_full_disk else "write"
                self._engine.call("PUT", f"/{index}/_settings", {f"index.blocks.{setting}": is_on or None})

        with self._search.steady:
            block(True)
            try:
                answer: Answer = bulk.forward()
            finally:
                block(False)
        return answer


def _waits_for(fault: Fault, request: Any) -> bool:
    match fault.kind:
        case Kind.KILL_AFTER_CREATE:
            # On Solr a generation takes two requests, and a task can die after either.
            return traffic.creates_an_index(request) or (
                fault.size >= 0.5 and traffic.uploads_a_configset(request)
            )
        case Kind.KILL_AFTER_SWAP:
            return traffic.swaps_the_alias(request)
        case Kind.LOSE_ANSWER:
            return traffic.changes_something(request)
        case Kind.READ_ONLY:
            return bool(request.is_bulk)
    return True


def _refusal(status: int) -> Answer:
    reason = "injected overload"
    return status, json.dumps({"error": {"type": "overload", "reason": reason, "msg": reason}}).encode()
