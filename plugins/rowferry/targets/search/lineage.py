"""Which indexes are this job's generations, and which of them is live, whatever has happened to them."""

import re
import secrets
from datetime import UTC, datetime

import msgspec

from rowferry.errors import PermanentError
from rowferry.state import UNKNOWN, DamagedStateError, Generation, State, read_generation
from rowferry.targets.search.engine import Found, Generations, Note

_TIME = "%Y%m%d%H%M%S"


class Lineage:
    def __init__(self, owner: str, alias: str, engine: Generations) -> None:
        self.owner = owner
        self.alias = alias
        self.engine = engine
        self.prefix = f"{alias}_rowferry_"
        self.ledger_name = f"{self.prefix}ledger"
        # A copy under another name, such as a restored snapshot, is not ours to delete.
        self.is_generation = re.compile(re.escape(self.prefix) + r"(\d{14})[0-9a-f]{4}").fullmatch

    def new_name(self) -> str:
        return f"{self.prefix}{datetime.now(UTC):{_TIME}}{secrets.token_hex(2)}"

    def find(self, name: str) -> Generation | None:
        found = self.engine.find(name)
        return self._read(name, found) if found else None

    def all(self) -> list[Generation]:
        names = filter(self.is_generation, self.engine.names(self.prefix))
        return [generation for name in names if (generation := self.find(name))]

    def behind(self) -> list[Generation]:
        """Raises if the alias leads to anything that is not this job's."""
        generations = []
        for name in self.engine.behind(self.alias):
            if not (found := self.engine.find(name)):
                continue
            if not (generation := self._read(name, found, is_behind=True)):
                raise self._not_ours(self.alias, found)
            generations.append(generation)
        return generations

    def live(self) -> Generation | None:
        behind = self.behind()
        if len(behind) != 1:
            return None
        state = behind[0].state
        if state.published_at is None and not state.described:
            # Format 1 moved the alias first. Without a position, the next run compares every row.
            state.published_at = state.created_at
        return behind[0] if state.published_at else None

    def last_published(self) -> Generation | None:
        complete = [(at, each) for each in self.all() if (at := each.state.published_at)]
        return max(complete, key=lambda pair: pair[0])[1] if complete else None

    def refuse_others(self) -> None:
        """Whatever is left of another job under this name shows that the name is taken."""
        live = self.live()
        is_known = live and live.state.definition != UNKNOWN
        for name in [self.ledger_name] if is_known else self.engine.names(self.prefix):
            if (found := self.engine.find(name)) and _owner_of(found) not in (None, self.owner):
                raise self._not_ours(name, found)

    def _read(self, name: str, found: Found, is_behind: bool = False) -> Generation | None:
        """None for an index that is not this job's."""
        owner, named = _owner_of(found), self.is_generation(name)
        if owner == self.owner:
            try:
                generation = read_generation(name, found.notes[Note.STATE], found.notes.get(Note.POSITION))
                return msgspec.structs.replace(generation, ailment=found.ailment)
            except DamagedStateError:
                pass
        elif owner or not (is_behind or found.has_our_mark):
            return None
        if not named:
            return None
        # Its state is lost. It counts as complete, so that only a newer live one gets it deleted.
        made = datetime.strptime(named[1], _TIME).replace(tzinfo=UTC)
        state = State(
            owner=self.owner, definition=UNKNOWN, created_at=made, published_at=made, built_by="", token=""
        )
        return Generation(name, state, ailment=found.ailment)

    def _not_ours(self, name: str, found: Found) -> PermanentError:
        if other := _owner_of(found):
            return PermanentError(
                f"'{name}' belongs to the job '{other}'. Give this job another target.name, or name its "
                f"file {other}.yaml again."
            )
        if self.last_published():
            return PermanentError(
                f"'{name}' is, or leads to, an index that this job did not make, so Rowferry leaves it "
                "alone. Delete that index, or take the alias from it. The next run then brings back this "
                "job's own."
            )
        return PermanentError(
            f"'{name}' exists, and this job did not make it, so Rowferry leaves it alone. To cut over, set "
            f"target.name to '{self.alias}_new', run the job, check the result, and then "
            f"{self.engine.cut_over_advice(name)}"
        )


def _owner_of(found: Found) -> str | None:
    try:
        return str(msgspec.json.decode(found.notes[Note.STATE], type=dict)["owner"])
    except (msgspec.MsgspecError, KeyError):
        return None
