"""An alias, and the generations that this job made for it."""

import contextlib
import re
import secrets
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime

import msgspec

from rowferry.batch import Batch
from rowferry.connections import Connections
from rowferry.errors import PermanentError
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.job.targets import SearchTargetSpec
from rowferry.modes import Mode
from rowferry.schema import RESERVED_PREFIX, Field
from rowferry.state import Generation, State
from rowferry.targets.base import Difference, Load, Writer
from rowferry.targets.search import bulk
from rowferry.targets.search.cluster import RefusedError
from rowferry.targets.search.engine import Engine
from rowferry.targets.search.ledger import SearchLedger
from rowferry.targets.search.writer import SearchWriter


def open_target(name: str, job: Job, connections: Connections, include: Include) -> "SearchTarget":
    assert isinstance(job.target, SearchTargetSpec)
    return SearchTarget(name, job.target, connections, include)


class SearchTarget:
    modes = frozenset(Mode)
    has_ids = True

    def __init__(
        self, owner: str, spec: SearchTargetSpec, connections: Connections, include: Include
    ) -> None:
        self._owner = owner
        self._spec = spec
        self._alias = spec.name
        self._prefix = f"{spec.name}_rowferry_"
        self._ledger_name = f"{self._prefix}ledger"
        # A copy under another name, such as a restored snapshot, is not ours to delete.
        self._is_generation = re.compile(re.escape(self._prefix) + r"\d{14}[0-9a-f]{4}").fullmatch
        self.engine = _open_engine(spec, connections, include)

    def check(self, schema: Field | None) -> None:
        self.engine.check()
        self.live()
        states = self.engine.states(self._ledger_name)
        if self._ledger_name in states and _owner_of(states[self._ledger_name]) != self._owner:
            raise self._not_ours(self._ledger_name, states[self._ledger_name])
        if schema:
            if reserved := [name for name in schema.fields if name.startswith(RESERVED_PREFIX)]:
                raise PermanentError(
                    f"Names that start like '{reserved[0]}' are Rowferry's. Rename the field."
                )
            self.layout(schema)

    def layout(self, schema: Field) -> object:
        return self.engine.layout(schema)

    def definition(self) -> object:
        return [self._spec.shape("conn_id", "name"), self.engine.own_schema()]

    def live(self) -> Generation | None:
        indexes = self.engine.behind(self._alias)
        if not indexes:
            return None
        text = self.engine.states(indexes[0]).get(indexes[0])
        if len(indexes) > 1 or text is None or _owner_of(text) != self._owner:
            raise self._not_ours(self._alias, text)
        return Generation(indexes[0], State.from_json(text, indexes[0]))

    def state(self, generation: str) -> State | None:
        text = self.engine.states(generation).get(generation)
        return State.from_json(text, generation) if text else None

    def create(self, schema: Field, state: State) -> str:
        name = f"{self._prefix}{datetime.now(UTC):%Y%m%d%H%M%S}{secrets.token_hex(2)}"
        self.engine.create(name, schema, state.to_json())
        return name

    def writer(self, load: Load) -> Writer:
        return SearchWriter(self.engine, self.ledger(load.generation), load)

    def count(self, generation: str) -> int:
        return self.engine.count(generation)

    def promote(self, generation: str) -> None:
        self.engine.point(self._alias, generation)

    def store(self, generation: str, state: State) -> None:
        self.engine.store(generation, state.to_json())

    def prune(self, is_abandoned: Callable[[Generation], bool]) -> list[str]:
        # Listed first: what is published in between is then seen as live, or as still being built.
        generations = self._generations()
        live = self.live()
        kept = live.kept() if live else set()
        unwanted = [
            generation.name
            for generation in generations
            if generation.name not in kept and (generation.state.report or is_abandoned(generation))
        ]
        for name in unwanted:
            self.ledger(name).clear()
            self.engine.drop(name)
        # Names sort by time. One after all of these may be a generation that is being made right now.
        last_settled = max([*kept, *unwanted], default="")
        for name in filter(self._is_generation, self.engine.remnants(self._prefix)):
            if name < last_settled:
                # Refused if someone has since built a collection on it.
                with contextlib.suppress(RefusedError):
                    self.engine.drop(name)
        return unwanted

    def close(self) -> None:
        self.engine.close()

    def ledger(self, generation: str) -> SearchLedger:
        return SearchLedger(self.engine, self._ledger_name, self._owner, generation)

    def ids(self, generation: str) -> Iterator[list[str]]:
        return self.engine.ids(generation)

    def differences(self, generation: str, schema: Field, batch: Batch) -> dict[str, Difference]:
        documents, rejects = bulk.encode(self.engine.encoder(schema), batch)
        wanted = {id: fingerprint for id, fingerprint, _ in documents} | {id: "none" for id, _ in rejects}
        present = self.engine.fingerprints(generation, [*wanted, *batch.absent])
        return {id: Difference.EXTRA for id in batch.absent if id in present} | {
            id: Difference.STALE if id in present else Difference.MISSING
            for id, fingerprint in wanted.items()
            if present.get(id) != fingerprint
        }

    def delete(self, generation: str, ids: Collection[str]) -> None:
        self.engine.delete(generation, ids)

    def refresh(self, generation: str) -> None:
        self.engine.refresh(generation)

    def _generations(self) -> list[Generation]:
        return [
            Generation(name, State.from_json(text, name))
            for name, text in self.engine.states(self._prefix).items()
            if text and self._is_generation(name) and _owner_of(text) == self._owner
        ]

    def _not_ours(self, name: str, state: str | None) -> PermanentError:
        if other := _owner_of(state):
            return PermanentError(
                f"'{name}' belongs to the job '{other}'. Give this job another target.name, or name its "
                f"file {other}.yaml again."
            )
        return PermanentError(
            f"'{name}' exists, and this job did not make it, so Rowferry leaves it alone. To cut over, set "
            f"target.name to '{self._alias}_new', run the job, check the result, and then "
            f"{self.engine.cut_over_advice(name)}"
        )


def _owner_of(state: str | None) -> str | None:
    try:
        return str(msgspec.json.decode(state or "", type=dict)["owner"])
    except (msgspec.MsgspecError, KeyError):
        return None


def _open_engine(spec: SearchTargetSpec, connections: Connections, include: Include) -> Engine:
    connection = connections.get(spec.conn_id)
    if spec.type == "solr":
        from rowferry.targets.search.solr.engine import Solr

        return Solr(connection.of_type("solr"), spec, include)
    from rowferry.targets.search.elasticsearch.engine import Elasticsearch

    return Elasticsearch(connection.of_type("elasticsearch", "opensearch"), spec, include)
