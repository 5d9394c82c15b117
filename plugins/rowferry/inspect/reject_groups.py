"""Rejects, grouped by their reasons."""

import re
import tempfile
from bisect import insort
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import pairwise, takewhile, zip_longest
from typing import Any

from msgspec import Struct
from natsort import natsort_key

from rowferry.core.context import JobContext
from rowferry.model.stats import Rejection
from rowferry.util.json_text import to_json

MAX_REASONS = 100
IDS_PER_REASON = 20
MAX_REASON_LENGTH = 500
COMPARED_LENGTH = 150
OTHER_REASONS = "(other reasons)"
VARIES = "…"
_CHUNK_BYTES = 65536

# What differs from one document to the next: a quoted value, or a number. A quoted field name stays.
_PARTICULARS = re.compile(
    r"""(?P<field>^'[^']*'|\b(?:field|column|step|type)[ =]?(?:'[^']*'|"[^"]*"|\[[^]]*]))
    |\[doc=.*?]|(?<!\w)'.*?'(?!\w)|".*?"|\[[^]]*]|(?<![\w.])-?\d[\w.:+-]*""",
    re.VERBOSE | re.DOTALL,
)


class RejectGroup(Struct):
    # What is true of the whole group. VARIES stands for what differs.
    reason: str
    count: int
    # The lowest ids, with numbers in their order.
    ids: list[str]
    # The first id with its own reason, if that says more.
    example: str | None = None


def rejects_by_reason(
    ctx: JobContext, generation: str | None = None, ids_per_reason: int = IDS_PER_REASON
) -> list[RejectGroup]:
    """Group a generation's rejects, by default the live one's. Files and reports keep none."""
    return grouped(_rejects(ctx, generation), ids_per_reason)


def rejects_as_lines(ctx: JobContext, generation: str | None = None) -> Iterator[bytes]:
    """Return the rejects as JSON Lines. All are read first, so a failure gives an error and no part."""
    with ExitStack() as on_failure:
        spool = on_failure.enter_context(tempfile.TemporaryFile())
        for id, reason in _rejects(ctx, generation):
            spool.write(to_json({"id": id, "reason": reason}) + b"\n")
        on_failure.pop_all()

    def chunks() -> Iterator[bytes]:
        with spool:
            spool.seek(0)
            yield from iter(lambda: spool.read(_CHUNK_BYTES), b"")

    return chunks()


def count_rejects(ctx: JobContext, generation: str) -> int:
    ctx.target.check(None)
    return rejects.count() if (rejects := ctx.rejects(generation)) else 0


def _rejects(ctx: JobContext, generation: str | None) -> Iterable[Rejection]:
    if not ctx.updatable:
        return []
    ctx.target.check(None)
    if not generation and (live := ctx.target.live()):
        generation = live.name
    return ctx.updatable.rejects(generation).all() if generation else []


def grouped(rejects: Iterable[Rejection], ids_per_reason: int = IDS_PER_REASON) -> list[RejectGroup]:
    """Group rejects by reason, the commonest first. Memory does not grow with their number."""
    groups: dict[str, _Group] = {}
    for id, whole_reason in rejects:
        reason = whole_reason[:MAX_REASON_LENGTH]
        # Solr names the document without quotes. The end of a long reason may be cut anywhere.
        parts = _parts(reason.replace(f"document id {id} ", f"document id {VARIES} "))
        pattern = VARIES.join(parts[::2])[:COMPARED_LENGTH]
        if pattern not in groups and len(groups) >= MAX_REASONS:
            pattern, parts = OTHER_REASONS, [OTHER_REASONS]
        groups.setdefault(pattern, _Group(parts, max(1, ids_per_reason))).add(id, reason, parts)
    found = [group.result(ids_per_reason) for group in groups.values()]
    return sorted(found, key=lambda group: (-group.count, group.reason))


class _Group:
    """Collects what the reasons of a group have in common, and its lowest ids."""

    def __init__(self, parts: list[str], size: int) -> None:
        self._shared, self._size = parts, size
        self._lowest: list[tuple[Any, Rejection]] = []
        self._count = 0

    def add(self, id: str, reason: str, parts: list[str]) -> None:
        self._count += 1
        self._shared = list(_common(self._shared, parts))
        # Python refuses to read a number of thousands of digits.
        insort(self._lowest, (natsort_key(id[:MAX_REASON_LENGTH]), Rejection(id, reason)))
        del self._lowest[self._size :]

    def result(self, ids: int) -> RejectGroup:
        lowest = [rejection for _, rejection in self._lowest]
        reason = lowest[0].reason if self._count == 1 else "".join(self._shared)
        example = None if reason == lowest[0].reason else f"{lowest[0].id}: {lowest[0].reason}"
        return RejectGroup(reason, self._count, [each.id for each in lowest[:ids]], example)


def _parts(reason: str) -> list[str]:
    """Cut a reason into words and particulars by turns, with words first and last."""
    cuts = [at for found in _PARTICULARS.finditer(reason) if not found["field"] for at in found.span()]
    return [reason[start:end] for start, end in pairwise([0, *cuts, len(reason)])]


def _common(ours: list[str], theirs: list[str]) -> Iterator[str]:
    """Yield the parts of two reasons, without the particulars that differ, until their words differ."""
    for number, (our, their) in enumerate(zip_longest(ours, theirs)):
        if our == their:
            yield our
        elif number % 2 and our and their:
            yield VARIES
        else:
            # One that has ended may have been cut here before.
            if not (our is None and ours[-1].endswith(VARIES)):
                words = zip((our or "").split(" "), (their or "").split(" "), strict=False)
                same = [word for word, _ in takewhile(lambda pair: pair[0] == pair[1] != VARIES, words)]
                yield " ".join([*same, VARIES])
            return
