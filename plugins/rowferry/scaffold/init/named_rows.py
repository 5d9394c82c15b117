"""Tables whose rows become named fields: translations by their language, attributes by their key."""

import re
from collections import Counter
from dataclasses import dataclass, field

from rowferry.errors import PermanentError
from rowferry.scaffold.init import names
from rowferry.scaffold.init.catalog import Catalog
from rowferry.scaffold.init.profile import Profile
from rowferry.scaffold.init.samples import as_text
from rowferry.scaffold.init.schema import ForeignKey

# The most attributes, languages or kinds in one child. Each becomes a field.
MAX_NAMES = 50

_CODE = re.compile(r"iso( code)?|locale|code|tag|culture")
_KEY = re.compile(r"(.* )?(key|(prop)?name|attribute|property|option|field|code)")
_VALUE = re.compile(r"(.* )?val(ue)?")
_FIELD_NAME = re.compile(r"\w[\w -]{0,63}(?<! )")
_NUMBER = re.compile(r"(-?\d+(\.\d+)?)?")
_MEASURE = re.compile(r"\b(price|weight|length|width|height|depth|stock|quantity|rating|count|sales)$")
_INTERNAL = re.compile(r"^(wp|edit|oembed|menu)\b|\b(transient|cache|lock|version|ids?)\b|\d")
_PRIVATE_VALUE = re.compile(r"[^\s@]+@[^\s@]+\.\w+|^\d{1,3}(\.\d{1,3}){3}$|[0-9a-f]{32}|^\$\w+\$|^eyJ\w+\.")
_SERIALIZED = re.compile(r'[aOs]:\d+:[{"]|\{"|\[[{"]|field_[0-9a-f]{13}')


@dataclass
class Naming:
    """How the rows get their names, and which of the table's columns they show."""

    column: str
    # SQL that looks the name up, if the column holds an id.
    lookup: str | None
    columns: list[str]
    is_translation: bool
    # Of several rows with one name, the first by this column is taken; without it, all or the only one.
    scope: str | None = None
    many: bool = False
    where: str | None = None
    numbers: list[str] = field(default_factory=list)
    # Attributes that no document gets, each with the reason.
    invalid: dict[str, str] = field(default_factory=dict)


def translation(catalog: Catalog, table: Profile, key: ForeignKey) -> Naming | None:
    scopes = _scopes(table, key)
    for column in table.origin.names:
        if column in key.columns or not names.is_language(column, table.topic):
            continue
        columns = [name for name in table.content if name != column and name not in scopes]
        if not any(map(table.has_words, columns)) or not table.is_unique((*key.columns, column, *scopes)):
            continue
        if len(catalog.samples.distinct(table.origin, column)) > MAX_NAMES:
            continue
        lookup = _lookup(catalog, table, column, _CODE) if column in table.linking else None
        is_scoped = not table.is_unique((*key.columns, column))
        return Naming(column, lookup, columns, is_translation=True, scope=scopes[0] if is_scoped else None)
    return None


def attributes(catalog: Catalog, table: Profile, key: ForeignKey) -> Naming | None:
    values = [name for name in table.content if _VALUE.fullmatch(names.phrase(name))]
    if len(values) != 1 or len(table.content) > 4:
        return None
    for column in table.origin.names:
        if column in (*key.columns, *values) or not _KEY.fullmatch(
            names.phrase(names.without_id(column) or column)
            if column in table.linking
            else names.phrase(column)
        ):
            continue
        lookup = None if table.is_text(column) else _lookup(catalog, table, column, _KEY)
        if lookup or table.is_text(column):
            many = not table.is_unique((*key.columns, column))
            return Naming(column, lookup, values, is_translation=False, many=many)
    return None


def choose_attributes(
    catalog: Catalog, naming: Naming, table: Profile, key: ForeignKey, parent: Profile, where: str | None
) -> None:
    """List the attributes to publish by name, so that one that is added later stays out."""
    dialect, (value,) = catalog.dialect, naming.columns
    name_sql = naming.lookup or table.unpadded(naming.column) or catalog.db.quote(naming.column)
    join = dict(zip(key.columns, key.parent_columns, strict=True))
    listed = f"{name_sql}, {dialect.start_of(table.origin, value)}"
    seen: dict[str, set[str | None]] = {}
    uses: Counter[str] = Counter()
    for stored, content in catalog.samples.of_some_parents(table.origin, listed, join, parent.origin, where):
        if stored is not None and (name := as_text(stored)):
            seen.setdefault(name, set()).add("" if content is None else as_text(content))
            uses[name] += 1
    reasons = {
        name: _why_invalid(name, seen[name]) for name in sorted(seen, key=lambda one: (-uses[one], one))
    }
    fit = [name for name, reason in reasons.items() if not reason]
    chosen = sorted(fit[:MAX_NAMES])
    naming.invalid = {
        name: reason or "rarer than the rest" for name, reason in reasons.items() if name not in chosen
    }
    naming.where = dialect.one_of(name_sql, chosen) if chosen else None
    if naming.where and table.has_words(value):
        # Applications store an empty text for an attribute that is not set.
        naming.where += f" AND {dialect.as_text(table.origin, value)} <> ''"
    naming.numbers = [
        name
        for name in chosen
        if _MEASURE.search(names.phrase(name)) and all(_NUMBER.fullmatch(one or "") for one in seen[name])
        # A shop with no sale today has only empty sale prices.
        if any(seen[name]) or names.words(name)[-1] == "price"
    ]


def _why_invalid(name: str, values: set[str | None]) -> str | None:
    if names.is_secret(name):
        return names.LOOKS_SECRET
    if (
        names.is_private(name)
        or names.is_of_person(name)
        or any(_PRIVATE_VALUE.search(one or "") for one in values)
    ):
        return names.LOOKS_PRIVATE
    if not _FIELD_NAME.fullmatch(name):
        return "unfit as a field name"
    is_opaque = any(one is None or _SERIALIZED.match(one) for one in values)
    return "looks like the application's own" if is_opaque or _INTERNAL.search(names.phrase(name)) else None


def _scopes(table: Profile, key: ForeignKey) -> list[str]:
    return [name for name in table.origin.names if names.is_scope(name) and name not in key.columns]


def _lookup(catalog: Catalog, table: Profile, column: str, wanted: re.Pattern[str]) -> str | None:
    """Return SQL that looks up the code of the row that the column points at."""
    key = next((key for key in table.foreign_keys if key.columns == (column,)), None)
    try:
        if not key or table.is_text(column) or not catalog.is_confirmed(key):
            return None
        catalog.check_join(key)
        other = Profile(catalog, key.parent)
    except PermanentError:
        return None
    codes = [name for name in other.content if wanted.fullmatch(names.phrase(name, other.topic))]
    count = len(catalog.samples.distinct(other.origin, key.parent_columns[0]))
    for code in filter(other.is_short_text, [*codes, *other.labels]):
        values = [as_text(value) or "" for value in catalog.samples.distinct(other.origin, code)]
        # Two languages may share an ISO code, and differ in their locale.
        if wanted is _KEY or (len(values) == count and all(map(_FIELD_NAME.fullmatch, values))):
            return other.lookup(
                code, key.parent_columns[0], f"{table.origin.alias}.{catalog.db.quote(column)}"
            )
    return None
