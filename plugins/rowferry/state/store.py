"""The state store: where a target that is written in place keeps its state, position, job and rejects.

A generation needs none, since it carries its own and takes them along through a rollback or a restore.
"""

import threading
from collections.abc import Mapping
from typing import Protocol

import msgspec
from xxhash import xxh32_hexdigest

from rowferry.model.connections import Variables
from rowferry.state.migrations import unwrapped_position, unwrapped_state
from rowferry.util.json_text import to_json

# The table or topic beside a target, and the slots in it.
STATE_STORE = "rowferry_state"
STATE, POSITION, JOB = "live", "position", "job"
# A failed run and a failed audit have slots of their own, which nothing reads and writes back.
FAILURES = FAILED_RUN, FAILED_AUDIT = "failed_run", "failed_audit"
# The runs that still need the source's log. No heartbeat writes this slot either.
LEASES = "leases"
RUN_RECORDS = (*FAILURES, LEASES)
# Each task holds the list of rejects in memory, and a Variable is written whole.
MAX_REJECTS, MAX_REJECTS_IN_PLACE = 100_000, 5000
# A follower's two lanes have no `verify` after them.
_MERGING = threading.Lock()


class StateStore(Protocol):
    """One job's stored values for one target. Writing None deletes a value."""

    @property
    def max_rejects(self) -> int: ...

    def read(self) -> Mapping[str, bytes]:
        """Return the values by slot; none if the target that they describe is gone."""

    def read_run_records(self) -> Mapping[str, bytes]:
        """Return values by slot, with those of `RUN_RECORDS` among them."""

    def write(self, slots: Mapping[str, bytes | None]) -> None: ...

    def read_job(self) -> bytes | None:
        """Return the slot JOB. It is large and seldom needed, so `read` may leave it out."""

    def read_rejects(self) -> dict[str, bytes] | None:
        """Return the entries by id, or None if the list itself is gone."""

    def write_rejects(self, entries: Mapping[str, bytes | None]) -> None: ...


class VariableStore:
    """Airflow's Variables, for an index that has no safe place for Rowferry's records."""

    max_rejects = MAX_REJECTS_IN_PLACE

    def __init__(self, variables: Variables, job: str, conn_id: str, index: str) -> None:
        self._variables = variables
        # One job file may serve several indexes, through its variables.
        prefix = f"rowferry.{job}.{xxh32_hexdigest(to_json([conn_id, index]))}"
        self._keys = {STATE: f"{prefix}.state", POSITION: f"{prefix}.position", JOB: f"{prefix}.job"}
        self._keys |= {slot: f"{prefix}.{slot}" for slot in RUN_RECORDS}
        self._rejects_key = f"{prefix}.rejects"

    def read(self) -> Mapping[str, bytes]:
        if not (state := unwrapped_state(self._variables.get(self._keys[STATE]))):
            return {}
        return {STATE: state, POSITION: unwrapped_position(self._variables.get(self._keys[POSITION]))}

    def read_run_records(self) -> Mapping[str, bytes]:
        texts = {slot: self._variables.get(self._keys[slot]) for slot in RUN_RECORDS}
        return {slot: text.encode() for slot, text in texts.items() if text and text != "null"}

    def write(self, slots: Mapping[str, bytes | None]) -> None:
        for slot, text in slots.items():
            self._variables.put(self._keys[slot], (text or b"null").decode())

    def read_job(self) -> bytes | None:
        return (self._variables.get(self._keys[JOB]) or "").encode() or None

    def read_rejects(self) -> dict[str, bytes] | None:
        try:
            entries = msgspec.json.decode(
                self._variables.get(self._rejects_key) or "", type=dict[str, msgspec.Raw]
            )
        except msgspec.MsgspecError:
            return None
        return {id: bytes(entry) for id, entry in entries.items()}

    def write_rejects(self, entries: Mapping[str, bytes | None]) -> None:
        """Merge the entries into the Variable. If racing splits lose some, `verify` stores those again."""
        with _MERGING:
            merged = {**(self.read_rejects() or {}), **entries}
            kept = {id: msgspec.Raw(entry) for id, entry in merged.items() if entry}
            self._variables.put(self._rejects_key, to_json(kept).decode())
