"""Moving a job's alias: to a generation, away from a foreign index, and back to that index."""

import logging
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from rowferry.errors import PermanentError
from rowferry.state.records import Generation, unknown_state
from rowferry.targets.search.engine import Holders, MetaKey
from rowferry.targets.search.managed.catalog import GenerationCatalog
from rowferry.util.json_text import to_json

log = logging.getLogger(__name__)

# The owner of a foreign index that had the job's name before a take-over.
NOBODY = ""


class AliasManager:
    """Moves the job's alias, and keeps its shared aliases as the job file asks."""

    def __init__(self, catalog: GenerationCatalog, shared: list[str]) -> None:
        self._catalog = catalog
        self._engine, self._aliases = catalog.engine, catalog.aliases
        self._shared = shared

    def check(self) -> None:
        """Fail if a shared alias has the name of an index, or of another job's alias."""
        for alias in self._shared:
            behind = self._aliases.behind(alias)
            if behind == [alias] or any(name.startswith(f"{alias}_rowferry_") for name in behind):
                raise PermanentError(
                    f"target.aliases names '{alias}', which is an index, or another job's target.name. "
                    "Choose a name that is free, or an alias that others share."
                )

    def make_live(self, generation: Generation) -> None:
        """Point the alias at a generation. Its state is stored first, so a live one is always complete."""
        state, spare = generation.state, self._spare_name(generation)
        if foreign := self._catalog.foreign_indexes():
            if {*foreign} != state.takes_from.keys():
                raise self._catalog.foreign_index_error()
            state.previous = self._label(generation)
            for alias in sorted(self._aliases.left_behind()):
                log.warning(
                    "The alias '%s' stays with the old index, which nothing keeps up. To move it too, roll "
                    "back, list it in target.aliases, and take over again.",
                    alias,
                )
        self.reopen(generation)
        self._leave_unwanted()
        meta = {MetaKey.STATE: state.to_json().decode()} | self._shared_meta
        if generation.position:
            meta[MetaKey.POSITION] = generation.position.to_json().decode()
        self._engine.set_meta(generation.name, meta)
        self._engine.ready(generation.name)
        self._aliases.point({generation.name: {}}, spare)

    def reopen(self, generation: Generation) -> None:
        if generation.fault:
            log.warning("%s was %s. It is put back in use.", generation.name, generation.fault)
            self._engine.reopen(generation.name)

    def foreign_generation(self, label: str) -> Generation | None:
        """Return the foreign indexes that were taken over, as a generation to roll back to; None if gone."""
        holders = self._holders(label)
        if not (holders and all(index in self._engine.names(index) for index in holders)):
            return None
        return Generation(label, replace(unknown_state(NOBODY, datetime.now(UTC)), takes_from=holders))

    def hand_back(self, foreign_generation: Generation) -> None:
        """Point the alias back at the foreign indexes that were taken over."""
        self._aliases.point(foreign_generation.state.takes_from)
        # Clear `takes_from`, or publishing one of these generations again would repeat the take-over.
        for generation in self._catalog.all():
            if generation.state.takes_from and not generation.fault:
                state = replace(generation.state, takes_from={})
                self._engine.set_meta(generation.name, {MetaKey.STATE: state.to_json().decode()})

    def sync_shared_aliases(self, live: Generation, may_join: bool) -> None:
        """Apply a change of target.aliases to the live generation, which needs no rebuild."""
        self._leave_unwanted()
        if may_join and {*self._stored_aliases(live.name)} != {*self._shared}:
            self._engine.set_meta(live.name, self._shared_meta)
        if may_join and (lacking := self.lacking(live)):
            log.warning("%s is added to the alias %s.", live.name, " and ".join(lacking))
            self._aliases.share(live.name, lacking, ())

    def lacking(self, live: Generation) -> list[str]:
        """Return the shared aliases that do not lead to the live generation."""
        return sorted({*self._shared} - self._aliases.shared(live.name, self._shared)) if self._shared else []

    @property
    def _shared_meta(self) -> dict[MetaKey, str]:
        return {MetaKey.ALIASES: to_json(self._shared).decode()}

    def _stored_aliases(self, index: str) -> list[str]:
        found = self._engine.find(index)
        return msgspec.json.decode((found and found.meta.get(MetaKey.ALIASES)) or "[]", type=list[str])

    def _leave_unwanted(self) -> None:
        """Leave the shared aliases that the job no longer asks for. One that was set by hand stays."""
        for index in filter(self._catalog.is_generation, self._aliases.behind(self._catalog.alias)):
            unwanted = {*self._stored_aliases(index)} - {*self._shared}
            if unwanted and (left := self._aliases.shared(index, unwanted)):
                self._aliases.share(index, (), left)

    def _spare_name(self, generation: Generation) -> str:
        return f"{self._catalog.alias}_before_rowferry_{generation.state.created_at:%Y%m%d%H%M%S}"

    def _kept(self, generation: Generation) -> Holders:
        spare, taken = self._spare_name(generation), generation.state.takes_from
        return {self._aliases.kept_as(index, spare): options for index, options in taken.items()}

    def _label(self, generation: Generation) -> str:
        """Return the name by which a generation's state refers to the foreign indexes that it took over."""
        return ",".join(sorted(self._kept(generation)))

    def _holders(self, label: str) -> Holders:
        if label == ",".join(sorted(self._catalog.foreign_indexes())):
            return self._aliases.holders()
        return next((self._kept(each) for each in self._catalog.all() if self._label(each) == label), {})
