"""The outline of a query in Lucene's syntax. Parsing it, and refusing it, is left to the engine."""

import re

# An escaped character, a phrase, a range or a regular expression.
_LITERAL = re.compile(
    r'\\.|"(?:\\.|[^"\\])*"|[\[{](?!!)[^\]}]*[\]}]|(?<![^\s(:+-])/(?:\\.|[^/\\])*/', re.DOTALL
)
_FIELD = re.compile(r"(?<![^\s(])[-+!]?([^\s():]+)\s*:")
_INNERMOST_GROUP = re.compile(r"\(([^()]*)\)")
_OPERATORS = {"AND", "OR", "&&", "||"}


def field_names(query: str) -> list[str]:
    """Return the fields that the query names, other than by a pattern."""
    names = (
        re.sub(r"\\(.)", r"\1", query[slice(*found.span(1))]) for found in _FIELD.finditer(_masked(query))
    )
    return [name for name in dict.fromkeys(names) if "*" not in name and name != "_exists_"]


def embeds_a_query(query: str) -> bool:
    """Tell whether Solr would hand a part of the query to another parser."""
    return "{!" in _masked(query) or bool({"_query_", "_val_"} & {*field_names(query)})


def with_explicit_negation(query: str) -> str:
    """Put `*:*` at the start of each group that only excludes, for which Lucene finds nothing."""
    outline, starts = _masked(query), []
    while group := _INNERMOST_GROUP.search(outline):
        starts += [group.start(1)] * _only_excludes(group[1])
        outline = outline[: group.start()] + "_" * len(group[0]) + outline[group.end() :]
    for start in sorted(starts + [0] * _only_excludes(outline), reverse=True):
        query = f"{query[:start]}*:* {query[start:]}"
    return query


def _only_excludes(clauses: str) -> bool:
    joined = re.sub(r"\s*:\s*", ":", re.sub(r"(?<!\S)NOT\s+", "-", clauses))
    terms = [term for term in joined.split() if term not in _OPERATORS]
    return bool(terms) and all(term[0] in "-!" for term in terms)


def _masked(query: str) -> str:
    """Return the query with `_` for each character that is text, and no syntax."""
    return _LITERAL.sub(lambda found: "_" * len(found[0]), query)
