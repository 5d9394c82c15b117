"""One split's writing: send what differs, and account for every document."""

from rowferry.batch import Batch
from rowferry.modes import Mode
from rowferry.tally import Tally
from rowferry.targets.base import Load
from rowferry.targets.search import bulk
from rowferry.targets.search.engine import Engine
from rowferry.targets.search.ledger import SearchLedger


class SearchWriter:
    concurrency = 2
    resumes = True

    def __init__(self, engine: Engine, ledger: SearchLedger, load: Load) -> None:
        self._engine = engine
        self._ledger = ledger
        self._load = load
        self._index = load.generation
        self._encoder = engine.encoder(load.schema)
        self._compares = load.mode is not Mode.REBUILD and load.can_recheck
        if self._compares:
            engine.refresh(self._index)
        self._has_old_rejects = ledger.count_rejects() > 0

    def write(self, batch: Batch) -> Tally:
        documents, rejects = bulk.encode(self._encoder, batch)
        visited = [*batch.ids, *batch.absent, *(reject.id for reject in batch.rejects)]
        present = self._engine.fingerprints(self._index, visited) if self._compares else {}
        changed = [document for document in documents if present.get(document.id) != document.fingerprint]
        refused = bulk.send(self._engine, self._index, changed)
        rejects += refused
        rejected_ids = {reject.id for reject in rejects}
        unwanted = [id for id in batch.absent if id in present]

        tally = Tally(written=len(changed) - len(refused), unchanged=len(documents) - len(changed))
        tally.reject(rejects)
        tally.held = tally.written + tally.unchanged + len(unwanted) + len(rejected_ids & present.keys())
        self._ledger.note_rejects(self._load.token, rejects)
        if self._load.can_recheck:
            self._ledger.note_deletions(self._load.token, unwanted)
        elif batch.absent:
            self._engine.delete(self._index, batch.absent)
            tally.deleted = len(batch.absent)
        if self._has_old_rejects:
            self._ledger.forget_rejects(id for id in visited if id not in rejected_ids)
        return tally

    def finish(self) -> None:
        pass
