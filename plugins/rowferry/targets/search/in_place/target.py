"""The search target in place: the documents of this job's ids, in an index that others write to as well."""

import logging
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from rowferry.connections import Shelf
from rowferry.id_shapes import matcher
from rowferry.job.targets import SearchTargetSpec
from rowferry.modes import Mode
from rowferry.schema import MARKS, Field
from rowferry.state.records import Generation, Position, State, unknown_state
from rowferry.tally import Tally
from rowferry.targets.base import Load, Writer
from rowferry.targets.search.encoding import OWNER, Encoder
from rowferry.targets.search.engine import NOT, Existing, Filters, Layout
from rowferry.targets.search.in_place.claim import Claim, claims_of, refuse_overlap
from rowferry.targets.search.in_place.ledger import ShelvedLedger
from rowferry.targets.search.in_place.records import Records
from rowferry.targets.search.index import SearchIndex

log = logging.getLogger(__name__)

_IF_RETIRED = ' If that job is retired, or is this one under an earlier name, run with {"take_over": true}.'
_IF_THE_SAME = (
    " It has this job's name and another definition, and its state is not known here. If it is this job, "
    'run with {"take_over": true}.'
)


class InPlaceIndex(SearchIndex):
    modes = frozenset(Mode) - {Mode.ROLLBACK}

    def __init__(
        self, owner: str, spec: SearchTargetSpec, existing: Existing, layout: Layout, shelf: Shelf
    ) -> None:
        super().__init__(spec, existing, layout)
        self._owner = owner
        self._name = spec.name
        self._existing = existing
        self._records = Records(shelf, owner, spec)

    def write_as(self, identity: Callable[[], tuple[str, str]]) -> None:
        self._identity = identity

    def check(self, schema: Field | None) -> None:
        self._existing.check()
        if schema:
            self.layout(schema)
            self._refuse_rivals()

    def advice(self) -> list[str]:
        lines = self._existing.lines_to_add()
        adds = "The next run adds Rowferry's own fields. If it may not change the schema, add them yourself:"
        return [f"{adds}\n{lines}"] if lines else []

    def live(self) -> Generation | None:
        tenancy = self._records.tenancy()
        return self._records.generation(tenancy) if tenancy else None

    def find(self, generation: str) -> Generation | None:
        return self.live() if generation == self._name else None

    def last_published(self) -> Generation | None:
        if any(claim.job == self._owner for claim in self._claims()):
            return Generation(self._name, unknown_state(self._owner, datetime.now(UTC)))
        return None

    def create(self, schema: Field, state: State) -> str:
        """Readers see the first document that is written, so the new definition is live from the start."""
        self._existing.prepare(matcher(self._writing.shape))
        earlier = self._records.tenancy()
        overruled = {*(earlier.overruled if earlier else ())}
        if self._takes_over:
            overruled |= {claim.job for claim in self._rivals()}
        if not (live := self.live()) or live.state.definition != state.definition:
            # Or a return to the old definition would go on from it, over a mixture of the two.
            self._records.forget_position()
        published = replace(state, published_at=state.created_at)
        self._records.store_state(published, self._writing.shape, sorted(overruled))
        return self._name

    def writer(self, load: Load) -> Writer:
        self._records.ledger.entries()
        return super().writer(load)

    def confirm(self, generation: str, total: Tally) -> None:
        """Two jobs that began together did not see each other then."""
        self.show(generation)
        self._refuse_rivals()

    def publish(self, generation: Generation) -> None:
        if generation.position:
            self.store_position(generation.name, generation.position)

    def store_state(self, generation: str, state: State) -> None:
        if tenancy := self._records.tenancy():
            self._records.store_state(state, tenancy.shape, tenancy.overruled)

    def store_position(self, generation: str, position: Position) -> None:
        claim = self._writing
        if self._has_gone_back():
            position = replace(position, source=None)
        witnesses = self._existing.newest({OWNER: [claim.mark]})
        self._records.store_position(position, claim.definition, self._existing.addresses, witnesses)

    def restore(self, fits: Callable[[str], bool]) -> None:
        live, progress = self.live(), self._records.progress()
        if live and self._existing.lines_to_add():
            self._existing.prepare(matcher(self._writing.shape))
        for leftover in self._leftovers():
            log.warning("%s", leftover)
        is_elsewhere = progress and {*progress.addresses}.isdisjoint(self._existing.addresses)
        if is_elsewhere or self._has_gone_back():
            log.warning("'%s' is not the index that the last run left.", self._name)
            self._records.forget_position()

    def problems(self) -> list[str]:
        run, live = f"`rowferry run {self._owner}`", self.live()
        if not live:
            lost = f"The job has documents in '{self._name}', but its state is not known here."
            return [f"{lost} {run} compares every row."] if self.last_published() else []
        if not live.position:
            return [f"No run is known to have succeeded. {run} compares every row."]
        if self._existing.lines_to_add():
            return [f"'{self._name}' has lost Rowferry's own fields. {run} adds them, or says how to."]
        if self._has_gone_back():
            return [f"'{self._name}' holds older documents than the last run left. {run} mends that."]
        return self._leftovers()

    def prune(self, is_abandoned: Callable[[Generation], bool]) -> list[str]:
        return []

    def close(self) -> None:
        try:
            self._records.ledger.flush()
        finally:
            self._existing.close()

    def ledger(self, generation: str) -> ShelvedLedger:
        return self._records.ledger

    def count(self, generation: str) -> int:
        """By the mark, which the engine can count. Until every row was visited, some documents lack it."""
        tenancy = self._records.tenancy()
        if not (tenancy and (live := self._records.generation(tenancy))):
            return sum(map(len, self.ids(generation)))
        claim = Claim(self._owner, live.state.definition, tenancy.shape)
        marked = self.documents.count(generation, {OWNER: [claim.mark]})
        if live.position and live.position.source is not None:
            return marked
        rejected = self._records.ledger.entries().keys()
        return marked + sum(len(ids - rejected) for ids in self._scan(claim, {NOT + OWNER: [claim.mark]}))

    def own_documents(self) -> Filters | None:
        self._existing.check()
        marks = [claim.mark for claim in self._claims() if claim.job == self._owner]
        return {OWNER: marks} if marks else None

    def documents_of_others(self) -> int:
        return sum(map(len, self.ids(self._name)))

    def refuse_misplaced(self, generation: str) -> None:
        """Others may route their documents. Any under the job's ids were refused before the load."""

    def ids(self, generation: str) -> Iterator[list[str]]:
        return self._scan(self._writing)

    def strays(self) -> Iterator[list[str]]:
        return self._scan(self._writing, {NOT + OWNER: [self._writing.mark]})

    def keep_marks(self, generation: str) -> None:
        """Their field is added with the others."""

    def replicate(self, generation: str) -> None:
        """The replicas are the user's, and get each write."""

    def marked(self, generation: str, marks: Sequence[str]) -> Iterator[list[str]]:
        self.show(generation)
        yield from self._scan(self._writing, {MARKS: marks})
        yield from self._records.ledger.rejected_by_others("")

    @property
    def _writing(self) -> Claim:
        """By the job as this process has it, which may be older than the stored state."""
        return Claim(self._owner, *self._identity())

    def encoder(self, schema: Field) -> Encoder:
        encode, own = super().encoder(schema), {OWNER: self._writing.mark}
        return lambda id, document: encode(id, document | own)

    def _scan(self, claim: Claim, filters: Filters | None = None) -> Iterator[list[str]]:
        is_ours = matcher(claim.shape)
        for ids in self.documents.scan(self._name, filters):
            if ours := list(filter(is_ours, ids)):
                yield ours

    def _claims(self) -> list[Claim]:
        return claims_of(self._existing.owners())

    def _rivals(self) -> list[Claim]:
        """Without state, documents of this name and of no such definition may be another Airflow's."""
        claims = self._claims()
        is_known = self._records.tenancy() or any(claim.mark == self._writing.mark for claim in claims)
        return [claim for claim in claims if claim.job != self._owner or not is_known]

    def _refuse_rivals(self) -> None:
        tenancy = self._records.tenancy()
        for job, _, shape in () if self._takes_over else self._rivals():
            if not (tenancy and job in tenancy.overruled):
                cure = _IF_THE_SAME if job == self._owner else _IF_RETIRED
                refuse_overlap(self._name, self._writing.shape, job, shape, cure)

    def _leftovers(self) -> list[str]:
        """What the job wrote under another target.id is no longer its own to delete."""
        tenancy = self._records.tenancy()
        if not (tenancy and (live := self._records.generation(tenancy))):
            return []
        is_settled = live.position and live.position.source is not None
        return [
            f"'{self._name}' still holds documents with this job's earlier ids, {claim.shape}. Delete them "
            f"by the query {OWNER}:{claim.mark}"
            for claim in self._claims()
            if is_settled and claim.job == self._owner and claim.shape != tenancy.shape
        ]

    def _has_gone_back(self) -> bool:
        """A restored backup does not bring back its own position, as a generation's does."""
        progress = self._records.progress()
        known = progress.witnesses if progress else {}
        return any(version < known[id] for id, version in self._existing.versions(list(known)).items())
