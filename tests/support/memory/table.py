"""A keyed target that acts as HBase does: no transaction holds both a row and its entry."""

from collections import defaultdict

from rowferry.model.stats import Rejection
from rowferry.model.table_identity import Written
from rowferry.state.store import JOB, MAX_REJECTS
from rowferry.targets.base import WriteResult
from rowferry.targets.keyed.side_record import ReleasingWriter, SideRecord
from rowferry.util.id_set import IdSet
from tests.support.memory.engine import REFUSED
from tests.support.memory.server import Server, changes, reads


class Table(Server):
    def __init__(self):
        self.rows = {}
        # None until a job with `deletes` has run.
        self.entries = None
        # Texts by job, and then by slot or id.
        self.states, self.rejects = defaultdict(dict), defaultdict(dict)


class MemorySink:
    def __init__(self, server, job, spec):
        self.server = server
        self.name = spec.name
        self.store = _Store(server, job)
        self._job = job
        self._spec = spec

    def written(self):
        return Written("hbase", f"the table '{self.name}' in memory", ())

    def layout(self, schema):
        return {name: each.kind for name, each in schema.fields.items()}

    def definition(self):
        return self._spec.shape("conn_id", "name", "deletes")

    def takes_columns(self, schema):
        return False

    def writer(self, load):
        return ReleasingWriter(_Rows(self.server), load, _Entries(self.server))

    def key_record(self, identity):
        return SideRecord(self._job, _Entries(self.server), _Rows(self.server))

    def check(self, schema):
        pass

    def prepare(self):
        pass

    def close(self):
        pass


class _Store:
    max_rejects = MAX_REJECTS

    def __init__(self, server, job):
        self.server = server
        self._job = job

    @reads
    def read(self):
        return dict(self.server.states[self._job])

    read_run_records = read

    @changes
    def write(self, slots):
        _update(self.server.states[self._job], slots)

    def read_job(self):
        return self.read().get(JOB)

    @reads
    def read_rejects(self):
        return dict(self.server.rejects[self._job])

    @changes
    def write_rejects(self, entries):
        _update(self.server.rejects[self._job], entries)


class _Entries:
    def __init__(self, server):
        self.server = server

    @changes
    def prepare(self):
        self.server.entries = self.server.entries or {}

    @reads
    def exists(self):
        return self.server.entries is not None

    @reads
    def get(self, ids):
        return {id: entry for id, entry in (self.server.entries or {}).items() if id in ids}

    def put(self, entries, before):
        if entries:
            self._put(entries)

    def count(self, job):
        return sum(map(len, self.ids(job)))

    @reads
    def ids(self, job):
        return iter([[id for id, entry in (self.server.entries or {}).items() if job in (None, entry.job)]])

    @reads
    def sample(self, job):
        return [entry for entry in (self.server.entries or {}).values() if entry.job == job]

    def tagged_ids(self, job, tags):
        return iter(())

    @changes
    def _put(self, entries):
        _update(self.server.entries, entries)


class _Rows:
    def __init__(self, server):
        self.server = server

    def write(self, load, batch):
        given = dict(zip(batch.ids, batch.documents, strict=True))
        taken = {id: dict(row) for id, row in given.items() if REFUSED not in row.values()}
        if taken:
            self.send(taken)
        result = WriteResult(written=len(taken))
        refused = [Rejection(id, "the table does not take that value") for id in given if id not in taken]
        result.reject(batch.rejects + refused)
        return result, {id: repr(row) for id, row in taken.items()}

    @reads
    def stored(self, ids):
        return {id: repr(row) for id, row in self.server.rows.items() if id in ids}

    def unlisted(self, recorded):
        return IdSet(recorded())

    def present(self, ids):
        return set(self.stored(ids))

    def delete(self, ids):
        self.send(dict.fromkeys(ids))
        return []

    @reads
    def ids(self):
        return iter([list(self.server.rows)])

    @reads
    def is_empty(self):
        return not self.server.rows

    @changes
    def send(self, rows):
        _update(self.server.rows, rows)


def _update(held, given):
    """None takes an item away."""
    for key, item in given.items():
        if item is None:
            held.pop(key, None)
        else:
            held[key] = item
