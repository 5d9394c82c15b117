"""What solrconfig.xml does to a document before the schema sees it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from rowferry.errors import PermanentError
from rowferry.model.schema import ANY_NAME
from rowferry.targets.search.solr import xml_files

# The processors that neither supply a field nor make one value of several.
_PLAIN = re.compile(
    r"(Log|Distributed|Run|Tolerant|RemoveBlankField|FieldNameMutating|NumFieldLimiting|Parse\w+Field"
    r"|AddSchemaFields|TrimField|HTMLStripField|TruncateField|IgnoreCommitOptimize)Update(Request)?Processor"
    r"Factory"
)
# The processors that leave a document as it was sent, or whose work `SolrStoredFields` can follow.
_FOLLOWED = re.compile(
    r"(Log|Distributed|Run|Tolerant|RemoveBlankField|FieldNameMutating|NumFieldLimiting|Parse\w+Field|Nested"
    r"|AddSchemaFields|IgnoreCommitOptimize|SkipExistingDocuments|DocBasedVersionConstraints)"
    r"(Update)?(Request)?ProcessorFactory"
)
# The settings by which a processor names the fields that it writes.
_WRITTEN = ("fieldName", "dest", "signatureField", "expirationFieldName")


@dataclass(frozen=True)
class Guess:
    """The type that Solr gives a new field, and the patterns that it then copies the field to."""

    type: str
    copies: list[dict[str, str]]


@dataclass(frozen=True)
class UpdateChain:
    # Empty unless Solr adds unknown fields to its schema; then `text` is its guess for text.
    guessed_types: set[str] = field(default_factory=set)
    text: Guess | None = None
    ignores_unknown: bool = False
    # Whether the chain may supply, merge or convert values, so that the schema alone does not tell what
    # fails.
    reshapes: bool = False
    ignores_commits: bool = False
    parses_dates: bool = False
    # The texts that the chain turns into booleans, in lower case.
    boolean_words: frozenset[str] = frozenset()
    parses_texts: bool = False
    # Patterns of the fields that it may add, change or remove.
    changed: frozenset[str] = frozenset()
    # Each is a regular expression, and what replaces it in the names of fields.
    renames: tuple[tuple[str, str], ...] = ()


def read_chain(read: xml_files.Reader) -> UpdateChain:
    processors = _default_processors(xml_files.elements(read, "solrconfig.xml", _user_properties(read)))
    by_class = {each.get("class", "").rsplit(".", 1)[-1]: each for each in processors}
    ignoring = by_class.get("IgnoreFieldUpdateProcessorFactory")
    ignoring_commits = by_class.get("IgnoreCommitOptimizeUpdateProcessorFactory")
    guessing = by_class.get("AddSchemaFieldsUpdateProcessorFactory")
    mappings = [] if guessing is None else guessing.findall("lst[@name='typeMapping']")
    text = None
    if guessing is not None:
        text = Guess(_value(guessing, "defaultFieldType"), [])
    for mapping in mappings:
        if "java.lang.String" in mapping.itertext() or _value(mapping, "default") == "true":
            copies = mapping.findall("lst[@name='copyField']")
            rules = [{part.get("name", ""): part.text or "" for part in copy} for copy in copies]
            text = Guess(_value(mapping, "fieldType"), rules)
    return UpdateChain(
        {_value(mapping, "fieldType") for mapping in mappings} | ({text.type} if text else set()),
        text,
        # Without a selector, this processor drops the fields that the schema lacks.
        ignores_unknown=ignoring is not None and len(ignoring) == 0,
        reshapes=any(
            not _PLAIN.fullmatch(name) and not _fills_only_the_id(each) for name, each in by_class.items()
        ),
        ignores_commits=ignoring_commits is not None
        and _value(ignoring_commits, "ignoreOptimizeOnly").strip() != "true",
        parses_dates="ParseDateFieldUpdateProcessorFactory" in by_class,
        boolean_words=frozenset(
            word.strip().lower()
            for setting in by_class.get("ParseBooleanFieldUpdateProcessorFactory", [])
            if setting.get("name") in ("trueValue", "falseValue")
            for word in setting.itertext()
        ),
        parses_texts=any(name.startswith("Parse") for name in by_class),
        changed=frozenset(name for each in processors for name in _changed_by(each)),
        renames=tuple(
            # Unlike Java, Python takes the dash after a class of characters for a range.
            (re.sub(r"(\\[wds])-", r"\1\\-", _value(each, "pattern")), _value(each, "replacement"))
            for each in processors
            if "FieldNameMutating" in each.get("class", "")
        ),
    )


def _changed_by(processor: Element) -> Iterator[str]:
    name = processor.get("class", "").rsplit(".", 1)[-1]
    ignores_unknown = name == "IgnoreFieldUpdateProcessorFactory" and len(processor) == 0
    if _FOLLOWED.fullmatch(name) or _fills_only_the_id(processor) or ignores_unknown:
        return
    settings = [each for each in processor if each.get("name") in _WRITTEN and each.tag != "lst"]
    yield from [text.strip() for each in settings for text in each.itertext() if text.strip()] or [ANY_NAME]


def _default_processors(elements: list[Element]) -> list[Element]:
    chains = [each for each in elements if each.tag == "updateRequestProcessorChain"]
    named = {
        parameter.text
        for each in elements
        if (each.tag == "requestHandler" and each.get("name") == "/update")
        or (each.tag == "initParams" and "/update" in each.get("path", ""))
        for parameter in each.findall("lst/str[@name='update.chain']")
    }
    chosen = [each for each in chains if each.get("name") in named] or [
        each for each in chains if each.get("default") == "true" or not each.get("name")
    ]
    if not chosen:
        return []
    listed = re.split(r"[\s,]+", f"{chosen[0].get('processor', '')},{chosen[0].get('post-processor', '')}")
    shared = [each for each in elements if each.tag == "updateProcessor" and each.get("name") in listed]
    return [*shared, *chosen[0].findall("processor")]


def _user_properties(read: xml_files.Reader) -> dict[str, str]:
    try:
        given = json.loads(read("configoverlay.json") or "{}").get("userProps", {})
    except (ValueError, AttributeError) as error:
        raise PermanentError(
            f"The configset's configoverlay.json is not valid: {error}. Correct it."
        ) from None
    return {name: str(value).lower() if isinstance(value, bool) else value for name, value in given.items()}


def _fills_only_the_id(processor: Element) -> bool:
    return processor.get("class", "").endswith("UUIDUpdateProcessorFactory") and len(processor) == 0


def _value(holder: Element, name: str) -> str:
    return holder.findtext(f"*[@name='{name}']") or ""
