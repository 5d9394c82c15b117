"""Guesses which of a table's rows the application shows to everyone."""

import re

from rowferry.scaffold.init import names
from rowferry.scaffold.init.catalog import Catalog
from rowferry.scaffold.init.profile import Profile

_PUBLIC = ("publish", "published", "public")
_HIDDEN = ("draft", "auto-draft", "private", "trash", "unpublished", "hidden", "deleted", "spam")
_FLAG = re.compile(
    r"(is )?(active|enabled|disabled|published|visible|visibility|hidden|private|public|draft|approved)"
    r"|(is )?deleted( at| on)?|status|state"
)
# Kinds of rows that an application keeps among its content, and does not show as such.
_INTERNAL = re.compile(
    r"\b(order|coupon|refund|subscription|revision|variation|menu|navigation|cache|css|styles|template|block"
    r"|changeset|request|log|field|form|font|action|webhook)s?\b"
)


def public_rows(catalog: Catalog, profile: Profile) -> str | None:
    """Return a condition for the public rows, if a column tells them from drafts."""
    if not (conditions := published(catalog, profile)):
        return None
    for column, kinds in profile.kinds.items():
        shown = sorted(kind for kind in kinds if not _INTERNAL.search(" ".join(names.words(kind))))
        # A table with a password column is a CMS's, whose plugins will add kinds of their own.
        if shown and (len(shown) < len(kinds) or profile.called("password")):
            conditions.append(catalog.dialect.one_of(catalog.db.quote(column), shown))
    return " AND ".join(conditions)


def published(catalog: Catalog, profile: Profile) -> list[str]:
    """Return the conditions that hold for a public row of any kind."""
    dialect, conditions = catalog.dialect, []

    def text(column: str) -> str:
        return f"COALESCE({dialect.as_text(profile.origin, column)}, '')"

    for column in profile.called("status", "state", "visibility"):
        values = catalog.usual_values(profile.table, column)
        if public := [value for value in values if value.lower() in _PUBLIC]:
            conditions.append(dialect.one_of(catalog.db.quote(column), public))
        elif any(value.lower() in _HIDDEN for value in values):
            hidden = ", ".join(map(dialect.literal, _HIDDEN))
            conditions.append(f"{dialect.caseless(text(column))} NOT IN ({hidden})")
    if conditions and not profile.holds_people:
        conditions += [f"{text(column)} = ''" for column in profile.called("password")]
    return conditions


def is_variation(kind: str) -> bool:
    return "variation" in names.words(kind)


def flags(profile: Profile) -> list[str]:
    """Return columns that may hide a row, in a way that only the user knows."""
    return [name for name in profile.origin.names if _FLAG.fullmatch(names.phrase(name, profile.topic))]
