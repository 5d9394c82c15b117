"""The text options of `target.fields` and `target.synonyms`, as far as both engines share them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from xxhash import xxh3_64_hexdigest

from rowferry.job.include import Include
from rowferry.job.synonyms import Rule, read_synonyms
from rowferry.job.targets import SearchTargetSpec
from rowferry.model.schema import Analysis, Field, Kind
from rowferry.targets.search.analysis import synonym_rules
from rowferry.targets.search.analysis.languages import UNACCENTED
from rowferry.util.json_text import to_json

# The names of the subfields that `autocomplete` and `search` add.
PREFIX, WORDS = "prefix", "text"
# Part of the definition of the jobs that `is_revised` picks.
REVISION = 2


class Synonyms:
    """A job's synonym rules. The file is read on first use, so that a rollback works without it."""

    def __init__(self, spec: SearchTargetSpec, include: Include) -> None:
        self._name = spec.synonyms
        self._include = include

    @cached_property
    def rules(self) -> list[Rule]:
        return read_synonyms(self._include, self._name) if self._name else []

    @property
    def digest(self) -> str | None:
        return xxh3_64_hexdigest(to_json(self.rules)) if self.rules else None

    def texts(self) -> dict[str, str]:
        """Return the file's text by its name, if there is a file."""
        return {self._name: self._include.text(self._name)} if self._name else {}

    def applied(self, field: Field) -> Field:
        """Return the schema with synonyms enabled on every field, and on the root for unlisted fields."""
        if not self.rules:
            return field
        children = {name: self.applied(child) for name, child in field.fields.items()}
        return replace(field, fields=children, analysis=field.analysis._replace(synonyms=True))


def is_words(field: Field) -> bool:
    """Return whether the field itself is searched by its words."""
    return field.kind in (Kind.TEXT, Kind.SORTABLE)


def has_text_subfield(field: Field) -> bool:
    return field.analysis.search and not is_words(field)


def prefix_name(analysis: Analysis) -> str:
    """Name the analysis of a field's autocomplete."""
    return "_".join(filter(None, (analysis.language, PREFIX)))


def is_revised(spec: SearchTargetSpec, synonyms: Synonyms, is_ours: Callable[[str], bool]) -> bool:
    """Tell whether the first revision of the analyzers missed searches in any of the job's fields."""

    def is_affected(code: str) -> bool:
        if code not in UNACCENTED:
            return True
        if synonyms.rules and spec.type == "elasticsearch":
            # The first revision indexed stop words as stems there, so that "its" found "it".
            return True
        as_written = [[list(map(synonym_rules.lowered, side)) for side in rule] for rule in synonyms.rules]
        return synonym_rules.for_language(code, synonyms.rules) != as_written

    ours = [
        field
        for name, field in spec.field_specs().items()
        if (field.autocomplete or field.language) and is_ours(name)
    ]
    codes = {field.language for field in ours if field.language}
    return any(field.autocomplete for field in ours) or any(map(is_affected, codes))
