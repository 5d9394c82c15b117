"""What the names of tables and columns suggest, and the field names made from them."""

import re
from collections.abc import Collection
from itertools import chain, count

from rowferry.schema import RESERVED_PREFIX

# All patterns are matched against a name's words, in lower case and joined by spaces.
_SECRET = re.compile(
    r"passw(or)?d|passphrase|passcode|credential|\b(pwd?|pwhash|secrets?|tokens?|jwt|salt|hash(ed)?|digest"
    r"|encrypted|ssn|social security|cv[cv]|iban|t?otp|mfa|two factor|cookies?)\b|\b(pass|pin)$"
    r"|\b(api|access|secret|private|priv|auth|activation|encryption|signing|license|session|reset) ?keys?\b"
    r"|\b(access|auth|api|refresh|client)(token|secret)|\bsession ?id\b|\bsecurity (answer|stamp|code)\b"
    r"|\b(recovery|backup|reset|verification|activation|confirmation|pin|auth) codes?\b"
    r"|\b(credit ?card|(card|cc|account|routing|passport) (number|num|no))\b"
)
_ACTIVITY = re.compile(r"\b(logs?|history|histories|audits?|sessions?|events?|queue|versions|revisions?)$")
_LABEL = re.compile(
    r"((first|last|middle|given|family|full|display|short|sur|nick) ?)?name|title|label|subject|headline"
)
_PERSON = re.compile(r"(last|family|sur) ?name|e ?mail( address)?")
_LANGUAGE = re.compile(r"(lang|language|locale|culture)( code)?")
_CHANGED = {
    "updated",
    "update",
    "upd",
    "modified",
    "modification",
    "changed",
    "mtime",
    "lastmod",
    "lastupdate",
}
_CREATED = {"created", "create", "creation", "inserted", "added", "add", "ctime", "deleted"}
_ABOUT_TIME = {"at", "on", "last", "date", "time", "datetime", "timestamp", "ts", "dt", "gmt", "utc", "row"}
_ABOUT_TIME |= {"ms", "millis", "epoch", "unix", "record"}


def words(name: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return tuple(re.findall(r"[^\W\d_]+|\d+", spaced.lower()))


def _phrase(name: str, table: str = "") -> str:
    """`product_name` in the table `products` is just `name`."""
    parts, own = words(name), _own_words(table)
    return " ".join([word for word in parts if word not in own] or parts)


def _own_words(table: str) -> set[str]:
    own = words(table)
    return {*own, *(word.removesuffix("s") for word in own), *(re.sub("ies$", "y", word) for word in own)}


def is_secret(name: str) -> bool:
    return bool(_SECRET.search(_phrase(name)))


def is_activity(table: str) -> bool:
    return bool(_ACTIVITY.search(_phrase(table)))


def is_label(column: str, table: str) -> bool:
    """Whether people would call the row by this column."""
    return bool(_LABEL.fullmatch(_phrase(column, table))) or set(words(column)) <= _own_words(table)


def is_personal(column: str, table: str) -> bool:
    return bool(_PERSON.fullmatch(_phrase(column, table)))


def is_language(column: str) -> bool:
    return bool(_LANGUAGE.fullmatch(_phrase(column)))


def tells_of_change(column: str, table: str) -> bool:
    return _tells_of(_CHANGED, column, table)


def tells_of_creation(column: str, table: str) -> bool:
    return _tells_of(_CREATED, column, table)


def _tells_of(verbs: set[str], column: str, table: str) -> bool:
    # Not `updated_by`, nor `password_updated_at`.
    parts = set(words(column))
    return bool(parts & verbs) and parts <= verbs | _ABOUT_TIME | _own_words(table)


def without_id(column: str) -> str | None:
    found = re.fullmatch(r"(?i:id_(.+)|(.+)[_ ](?:id|code|key|fk|no))|(.*[a-z])I[dD]", column)
    return found and (found[1] or found[2] or found[3])


def plural(name: str) -> str:
    if not re.search(r"[a-z]$", name) or re.search(r"(?<![su])s$|(data|info|media|meta|staff)$", name):
        return name
    if re.search(r"[^aeiou]y$", name):
        return name[:-1] + "ies"
    return name + ("es" if re.search(r"(s|x|ch|sh)$", name) else "s")


def plain(name: str) -> str:
    """A name that both engines take, and that their query languages need no escapes for."""
    cleaned = re.sub(r"\W+", "_", name).strip("_") or "field"
    return f"source_{cleaned}" if cleaned.startswith(RESERVED_PREFIX) else cleaned


def unused(taken: Collection[str], *wishes: str) -> str:
    """The first wish that is free, in any case, or else the last one with a number."""
    lowered = {name.lower() for name in taken}
    numbered = (f"{plain(wishes[-1])}_{number}" for number in count(2))
    return next(name for name in chain(map(plain, wishes), numbered) if name.lower() not in lowered)
