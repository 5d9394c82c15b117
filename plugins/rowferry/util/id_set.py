"""Sets of ids that may be too large for memory."""

import marshal
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from xxhash import xxh32_intdigest

_BUCKETS = 1024
_MAX_IN_MEMORY = 100_000
IDS_IN_A_CHUNK = 2000
# The last version of marshal's format that does not look for repeated objects, which takes time.
_WITHOUT_REFERENCES = 2

# The offset and size of a list of ids in the file.
_Piece = tuple[int, int]


class IdSet:
    """A set of ids that spills to a temporary file.

    Ids are sorted into buckets by their hash, so two sets can be compared a bucket at a time. Sorting waits
    until the ids are read, and two sets that were given the same ids never need it.
    """

    def __init__(self, chunks: Iterable[Iterable[str]] = ()) -> None:
        self._digest = 0
        self._fresh: list[str] = []
        self._fresh_buckets: dict[int, list[str]] = {}
        self._file = tempfile.SpooledTemporaryFile(max_size=1)  # noqa: SIM115  (closed with the set)
        self._unsorted: list[_Piece] = []
        self._pieces: dict[int, list[_Piece]] = {}
        self.update(chunks)

    def __del__(self) -> None:
        self._file.close()

    def add(self, ids: Iterable[str]) -> None:
        listed = list(ids)
        # With the count, since an empty id hashes to 0.
        self._digest += sum(map(hash, listed)) + len(listed)
        self._fresh += listed
        self._fresh_buckets = {}
        if len(self._fresh) >= _MAX_IN_MEMORY:
            self._unsorted.append(self._write(self._fresh))
            self._fresh = []

    def update(self, chunks: Iterable[Iterable[str]]) -> None:
        for ids in chunks:
            self.add(ids)

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(self._bucket, self._numbers()))

    def __len__(self) -> int:
        return sum(len(self._bucket(number)) for number in self._numbers())

    def __bool__(self) -> bool:
        return bool(self._fresh or self._unsorted or self._pieces)

    def __sub__(self, other: "IdSet") -> "IdSet":
        return self.differences(other)[0]

    def differences(self, other: "IdSet") -> tuple["IdSet", "IdSet"]:
        """Return the ids that only this set has, and those that only the other has."""
        only_ours, only_theirs = IdSet(), IdSet()
        # Equal sums of 64-bit hashes mean equal sets, as surely as a fingerprint does.
        for number in {*self._numbers(), *other._numbers()} if self._digest != other._digest else ():
            if (ours := self._bucket(number)) != (theirs := other._bucket(number)):
                only_ours.add(ours - theirs)
                only_theirs.add(theirs - ours)
        return only_ours, only_theirs

    def repeated(self) -> Iterator[str]:
        """Return the ids that were added more than once."""
        for number in self._numbers():
            if len(ids := self._listed(number)) > len(set(ids)):
                yield from (id for id, count in Counter(ids).items() if count > 1)

    def chunks(self, size: int = IDS_IN_A_CHUNK) -> Iterator[list[str]]:
        ids = iter(self)
        while chunk := list(islice(ids, size)):
            yield chunk

    def _bucket(self, number: int) -> set[str]:
        return set(self._listed(number))

    def _numbers(self) -> list[int]:
        """List the buckets that hold ids. Most sets are small, and must not pay for the empty ones."""
        self._sort()
        return sorted({*self._fresh_buckets, *self._pieces})

    def _listed(self, number: int) -> list[str]:
        self._sort()
        spilled = map(self._read, self._pieces.get(number, ()))
        return list(chain(self._fresh_buckets.get(number, ()), *spilled))

    def _sort(self) -> None:
        while self._unsorted:
            for number, bucket in _in_buckets(self._read(self._unsorted.pop())).items():
                self._pieces.setdefault(number, []).append(self._write(bucket))
        self._fresh_buckets = self._fresh_buckets or _in_buckets(self._fresh)

    def _write(self, ids: list[str]) -> _Piece:
        return self._file.seek(0, os.SEEK_END), self._file.write(marshal.dumps(ids, _WITHOUT_REFERENCES))

    def _read(self, piece: _Piece) -> list[str]:
        start, size = piece
        self._file.seek(start)
        return list(marshal.loads(self._file.read(size)))


def _in_buckets(ids: list[str]) -> dict[int, list[str]]:
    buckets: dict[int, list[str]] = defaultdict(list)
    for id in ids:
        buckets[hash(id) % _BUCKETS].append(id)
    return buckets


def digest_of(ids: Iterable[str]) -> int:
    """Return a checksum of the ids that does not depend on their order, their chunks or the process."""
    return sum(xxh32_intdigest(id.encode()) for id in ids)
