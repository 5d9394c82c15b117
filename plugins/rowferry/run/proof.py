"""Which ids have a row but no document, and which a document but no row. None of it uses the paging."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from rowferry.core.documents import keys_of
from rowferry.core.route import Route
from rowferry.core.wording import counted
from rowferry.errors import PermanentError, patiently
from rowferry.id_set import IDS_IN_A_CHUNK, IdSet
from rowferry.run.recall import id_in, sealed_ids
from rowferry.scopes import AllKeys, KeyRange, Scope

# A row that comes and goes may be missed by a lookup and seen by a listing, but not this often.
_LOOKS = 3


class Gaps(NamedTuple):
    missing: IdSet
    orphans: IdSet
    # All that a search found, if every key was compared.
    listed: IdSet | None = None
    # Ids whose documents are not as the splits' notes have them.
    surprises: IdSet | None = None


def find_gaps(route: Route, scope: Scope, generation: str, noted: IdSet | None = None) -> Gaps:
    """On a busy database these include rows that came or went meanwhile, which `mend` sorts out."""
    assert route.comparable_ends
    source, index = route.comparable_ends
    if isinstance(scope, KeyRange):
        return Gaps(IdSet(), IdSet(without_rows(route, ids) for ids in _held_in(route, scope, generation)))
    if not isinstance(scope, AllKeys):
        return Gaps(IdSet(), IdSet())

    def held() -> tuple[IdSet, IdSet | None]:
        index.refresh(generation)
        index.refuse_misplaced(generation)
        if noted is None:
            return IdSet(index.ids(generation)), None
        ids, seals = IdSet(), IdSet()
        for found in index.fingerprints(generation):
            ids.add(found)
            seals.add(sealed_ids(found, found.values()))
        return ids, IdSet(map(id_in, some) for some in (noted - seals).chunks())

    with ThreadPoolExecutor(1) as pool:
        listing = pool.submit(patiently, held)
        rows, (documents, surprises) = _every_id(route), listing.result()
    source.recheck()
    return Gaps(*rows.differences(documents), documents, surprises)


def without_rows(route: Route, ids: list[str]) -> list[str]:
    """Those that no row encodes to exactly."""
    assert route.lookup
    found = set(map(route.ids.encode, route.lookup.existing(keys_of(route, ids))))
    return [id for id in ids if id not in found]


def first_takings(route: Route) -> str | None:
    """What the next full run does to the documents that others wrote under this job's ids, in words."""
    assert route.guest
    count, orphans = 0, IdSet()
    for ids in IdSet(route.guest.strays()).chunks():
        count += len(ids)
        orphans.add(without_rows(route, ids))
    if not count:
        return None
    some = ", ".join(map(repr, islice(orphans, 3)))
    return (
        f"The job owns the ids {route.ids.shape}, and the index holds {counted(count, 'such document')} that "
        f"it did not write. A run replaces them, and deletes the {len(orphans):,} without a row"
        + (f", such as {some}. If those are of another kind, set target.id." if some else ".")
    )


def refuse_unreachable(route: Route, listed: IdSet) -> None:
    """`mend` finds rows by their keys, and would take a row that it can't find for a deleted one."""
    for _ in range(_LOOKS):
        unfound = IdSet(without_rows(route, ids) for ids in listed.chunks())
        if not (unfound and (listed := unfound - (unfound - _every_id(route)))):
            return
    raise PermanentError(
        f"The source lists the key {next(iter(listed))!r}, but finds no row when it is asked for that key. "
        "Choose a `key` whose values stay the same, and equal themselves."
    )


def refuse_repeated_ids(route: Route) -> None:
    """Pages can't show that a row of another shard, in another split, has the same id."""
    if route.lookup and route.target.has_ids and route.lookup.may_repeat_keys():
        _every_id(route)


def _every_id(route: Route) -> IdSet:
    source = route.lookup
    assert source
    ids = patiently(lambda: IdSet(map(route.ids.encode, keys) for keys in source.every_key()))
    repeated = ids.repeated() if source.may_repeat_keys() else iter(())
    while some := list(islice(repeated, IDS_IN_A_CHUNK)):
        source.existing(keys_of(route, some))
    return ids


def _held_in(route: Route, scope: KeyRange, generation: str) -> Iterator[list[str]]:
    """The generation's ids that lie in the range."""
    assert route.comparable_ends
    source, index = route.comparable_ends
    index.refresh(generation)
    if (possible := source.possible_keys(scope, most=index.count(generation))) is not None:
        for keys in possible:
            yield index.held_among(generation, list(map(route.ids.encode, keys)))
        return
    for ids in patiently(lambda: IdSet(index.ids(generation))).chunks():
        yield list(map(route.ids.encode, source.within(scope, keys_of(route, ids))))
