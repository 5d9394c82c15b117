"""A key record for a target that has no transaction to hold both a row and its entry.

1. A write first stores pending entries, which have no fingerprint.
2. It writes the rows.
3. It stores their fingerprints, and restores the earlier entries of the rows that were refused.

So after a crash at any point, each row that the job wrote is known as its own, and none is wrongly taken for
up to date.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

from msgspec.structs import replace

from rowferry.model.batch import Batch
from rowferry.model.stats import Rejection
from rowferry.targets.base import Load, WriteResult
from rowferry.targets.keyed.sink import Entry, RecordingWrite
from rowferry.util.id_set import IdSet


class Entries(Protocol):
    """All jobs' entries for one target, by id."""

    def prepare(self) -> None: ...

    def exists(self) -> bool: ...

    def get(self, ids: Sequence[str]) -> dict[str, Entry]: ...

    def put(self, entries: Mapping[str, Entry | None], before: Mapping[str, Entry]) -> None:
        """Store entries in place of those `before`. None removes one."""

    def count(self, job: str) -> int: ...

    def sample(self, job: str) -> list[Entry]:
        """Return a few of the job's entries, if the target can tell cheaply whether their rows are there."""

    def ids(self, job: str | None) -> Iterator[list[str]]:
        """List one job's ids, or every job's."""

    def tagged_ids(self, job: str, tags: Sequence[str]) -> Iterator[list[str]]: ...


class Rows(Protocol):
    """The rows of the target itself."""

    def write(self, load: Load, batch: Batch) -> tuple[WriteResult, Mapping[str, str]]:
        """Write the documents. Return the result, and each row's hash as `stored` will give it."""

    def stored(self, ids: Sequence[str]) -> Mapping[str, str]:
        """Return a hash of each row that exists. A target that can't tell reports them all as present."""

    def present(self, ids: Sequence[str]) -> set[str]:
        """Return the ids that certainly have a row, even if finding out is slow."""

    def unlisted(self, recorded: Callable[[], Iterator[list[str]]]) -> IdSet:
        """Return the recorded ids that `stored` may not find, without reading any row's values."""

    def delete(self, ids: Sequence[str]) -> list[Rejection]: ...

    def ids(self) -> Iterator[list[str]]: ...


class SideRecord:
    def __init__(self, job: str, entries: Entries, rows: Rows) -> None:
        self._job = job
        self._entries = entries
        self._rows = rows

    def prepare(self) -> None:
        self._entries.prepare()

    def exists(self) -> bool:
        return self._entries.exists()

    def has_lost_its_rows(self) -> bool:
        ids = [entry.id for entry in self._entries.sample(self._job) if entry.fingerprint is not None]
        return 2 * len(self._rows.present(ids)) < len(ids)

    def forget_changed(self, ids: Sequence[str]) -> None:
        written = {id: entry for id, entry in self._own(ids).items() if entry.fingerprint is not None}
        stored = self._rows.stored(list(written))
        self._remove(written, but={id for id in stored if stored[id] == written[id].stored})

    def recording(self, load: Load) -> RecordingWrite:
        def write(batch: Batch, entries: Mapping[str, Entry]) -> WriteResult:
            before = self._entries.get(batch.ids)
            pending = {id: replace(entry, fingerprint=None) for id, entry in entries.items()}
            self._entries.put(pending, before)
            result, stored = self._rows.write(load, batch)
            refused = {id for id, _ in result.rejects}
            written = {
                id: replace(entry, stored=stored.get(id, ""))
                for id, entry in entries.items()
                if id not in refused
            }
            restored = self._restored({id: pending[id] for id in refused & pending.keys()}, before)
            self._entries.put({**written, **restored}, pending)
            return result

        return write

    def get(self, ids: Sequence[str]) -> dict[str, Entry]:
        own = self._own(ids)
        return {
            id: own[id] if stored == own[id].stored else replace(own[id], fingerprint=None)
            for id, stored in self._rows.stored(list(own)).items()
        }

    def delete(self, ids: Sequence[str]) -> list[Rejection]:
        before = self._entries.get(ids)
        ours = [id for id in ids if id not in before or before[id].job == self._job]
        # As for a write: after a crash, the same row must not be taken for delivered.
        pending = {id: replace(before[id], fingerprint=None) for id in ours if id in before}
        self._entries.put(pending, before)
        refused = self._rows.delete(ours)
        self._remove(pending, but={id for id, _ in refused})
        return refused

    def sweep(self, ids: Sequence[str]) -> list[str]:
        own = self._own(ids)
        return self._remove(own, but=set(self._rows.stored(list(own))))

    def count(self) -> int:
        return self._entries.count(self._job)

    def ids(self) -> Iterator[list[str]]:
        return self._entries.ids(self._job)

    def tagged_ids(self, tags: Sequence[str]) -> Iterator[list[str]]:
        return self._entries.tagged_ids(self._job, tags)

    def vanished_ids(self) -> Iterator[list[str]]:
        return (
            list({*ids} - self._rows.stored(ids).keys()) for ids in self._rows.unlisted(self.ids).chunks()
        )

    def unowned_ids(self) -> Iterator[list[str]]:
        # List the rows first, since a row's entry is stored before the row is.
        return (IdSet(self._rows.ids()) - IdSet(self._entries.ids(None))).chunks()

    def unowned_among(self, ids: Sequence[str]) -> set[str]:
        return self._rows.present(ids) - self._entries.get(ids).keys()

    def _restored(self, pending: Mapping[str, Entry], before: Mapping[str, Entry]) -> dict[str, Entry | None]:
        """Return what replaces the pending entries of refused rows, unless another writer took the key."""
        if not pending:
            return {}
        # A pending entry that a crash has left, for a row that never arrived, would count as a document.
        unfinished = [id for id in pending if id in before and before[id].fingerprint is None]
        void = {*unfinished} - self._rows.stored(unfinished).keys()
        now = self._entries.get(list(pending))
        return {id: None if id in void else before.get(id) for id in now if now[id] == pending[id]}

    def _own(self, ids: Sequence[str]) -> dict[str, Entry]:
        return {id: entry for id, entry in self._entries.get(ids).items() if entry.job == self._job}

    def _remove(self, entries: Mapping[str, Entry], but: set[str]) -> list[str]:
        """Remove entries, but not those that another run has stored since they were read."""
        now = self._entries.get([id for id in entries if id not in but])
        unchanged = {id: entry for id, entry in now.items() if entry == entries[id]}
        self._entries.put(dict.fromkeys(unchanged), unchanged)
        return list(unchanged)


class ReleasingWriter:
    """A writer for a job without a key record. It removes other jobs' entries for the keys that it writes."""

    concurrency = 1
    resumes = True

    def __init__(self, rows: Rows, load: Load, entries: Entries) -> None:
        self._rows = rows
        self._load = load
        self._entries = entries if entries.exists() else None

    def write(self, batch: Batch) -> WriteResult:
        if self._entries and (before := self._entries.get(batch.ids)):
            self._entries.put(dict.fromkeys(before), before)
        return self._rows.write(self._load, batch)[0]

    def finish(self) -> None:
        pass
