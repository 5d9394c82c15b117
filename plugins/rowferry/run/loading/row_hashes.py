"""Hashes of rows, which tell that a row would give the same document as before."""

import sys
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import repeat
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
from xxhash import xxh3_64, xxh3_64_intdigest

from rowferry.core.context import JobContext
from rowferry.job.sources import ChildSpec, SqlSourceSpec
from rowferry.model.schema import Field, Kind
from rowferry.sources.base import Page
from rowferry.util.json_text import to_json

_pack = msgspec.msgpack.Encoder().encode


class RowHasher:
    """Hashes each row with its id, the job's definition and Rowferry's code."""

    def __init__(self, ctx: JobContext) -> None:
        self._seed = xxh3_64_intdigest(_code_digest() + ctx.definition.digest.encode())
        children = ctx.job.source.children if isinstance(ctx.job.source, SqlSourceSpec) else {}
        # MessagePack confuses a decimal with its text, so the fields that may have both go as JSON too.
        self._with_json = [
            name
            for name, field in ctx.source.schema.fields.items()
            if _holds_json(field) or (name in children and _may_default_to_text(children[name]))
        ]

    def of(self, ids: list[str], page: Page) -> dict[str, int]:
        """Return the hashes by id, or none if a value can't be packed, such as a number of over 64 bits."""
        try:
            return dict(zip(ids, self._hashes(ids, page), strict=True))
        except (KeyError, TypeError, ValueError, OverflowError):
            return {}

    def _hashes(self, ids: list[str], page: Page) -> Iterable[int]:
        seed = self._seed
        parts: list[Iterable[Any]]
        if page.columns and not self._with_json:
            seed = xxh3_64_intdigest(_pack(list(page.columns.schema.fields)), seed)
            parts = [page.columns.each_row()]
        else:
            records = page.columns.records() if page.columns else page.records
            parts = [records]
            if self._with_json:
                parts.append(map(to_json, map(itemgetter(*self._with_json), records)))
        if page.dependency_tags:
            parts.append(page.dependency_tags)
        return map(xxh3_64_intdigest, map(_pack, zip(ids, *parts, strict=True)), repeat(seed))


def of_documents(fingerprints: Mapping[str, int]) -> dict[str, int]:
    """Hash each fingerprint with its id, for a job whose rows do not tell what their documents will be."""
    return dict(zip(fingerprints, map(xxh3_64_intdigest, map(_pack, fingerprints.items())), strict=True))


def _holds_json(field: Field) -> bool:
    return field.kind is Kind.JSON or field.open or any(map(_holds_json, field.fields.values()))


def _may_default_to_text(child: ChildSpec) -> bool:
    is_plain = isinstance(child.default, int | float | None)
    return not is_plain or any(map(_may_default_to_text, child.children.values()))


@cache
def _code_digest() -> bytes:
    """Hash Rowferry's code, since other code may build another document, whatever its version number says."""
    digest = xxh3_64(f"{sys.version_info[:2]} {msgspec.__version__}".encode())
    for path in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()
