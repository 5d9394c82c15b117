"""A file of synonyms in Solr's format. It is read here, so that both engines get the same rules."""

import re
import unicodedata

from rowferry.errors import PermanentError
from rowferry.job.include import Include

# One list of equal terms; or two lists, the second of which replaces the first.
Rule = list[list[str]]

_COMMENT = re.compile(r"^[\s\"]*#.*|\s#(?!\d).*")
_ARROW = re.compile(r"(?<!\\)=>")
_COMMA = re.compile(r"(?<!\\)[,\uff0c\u3001]")
_OTHER_SEPARATOR = re.compile(r"(?<!\\)(->|[;|=\t\u2192\uff1b])")
_ESCAPED = re.compile(r"\\(.?)")
_QUOTES_AND_SPACES = re.compile(r'^[\s"\u201c\u201d]+|[\s"\u201c\u201d]+$')


def read_synonyms(include: Include, name: str) -> list[Rule]:
    path, rules = include.folder / name, []
    for number, line in enumerate(unicodedata.normalize("NFC", include.text(name)).split("\n"), 1):
        try:
            rules.append(_rule(_COMMENT.sub("", " ".join(filter(None, re.split(r"[^\S\t]", line))))))
        except ValueError as error:
            raise PermanentError(f"{path}, line {number}: {error}") from None
    return [rule for rule in rules if rule]


def as_line(rule: Rule) -> str:
    return "=>".join(",".join(re.sub(r"[\\,=#]", r"\\\g<0>", term) for term in side) for side in rule)


def _rule(line: str) -> Rule:
    sides = [list(filter(None, map(_term, _COMMA.split(side)))) for side in _ARROW.split(line)]
    if sides == [[]]:
        return []
    if len(sides) > 2 or not all(sides):
        raise ValueError(
            "'=>' stands once, with terms on both sides. Write it like `telly, tv => television`."
        )
    if len(sides) == 1 and len(sides[0]) == 1:
        raise ValueError(
            f"{sides[0][0][:80]!r} stands alone. Put commas between synonyms, or '#' before a comment."
        )
    return sides


def _term(text: str) -> str:
    text = _QUOTES_AND_SPACES.sub("", text)
    if found := _OTHER_SEPARATOR.search(text):
        raise ValueError(f"it has {found[0]!r}. Put commas between synonyms, and '=>' before a replacement.")
    term = _ESCAPED.sub(r"\1", text)
    # Signs such as "½" count as digits in Python, and not in a search.
    if term and not any(each.isalnum() and unicodedata.category(each) != "No" for each in term):
        raise ValueError(f"{term[:80]!r} has no letter or digit, and a search sees only words. Remove it.")
    return term
