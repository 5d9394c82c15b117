"""From a YAML file or a dict to a checked job."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from rowferry.errors import PermanentError
from rowferry.job.include import read_text
from rowferry.job.model import Job

DEEPEST_NESTING = 40
MOST_VALUES = 50_000


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                if key.value in seen:
                    problem = f"the key '{key.value}' is given twice; remove one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
                # Keys are names: a column called `on`, `no` or `2024` is not a boolean or a number.
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def load_job(files: Sequence[Path]) -> Job:
    """Read the job from the one file that bears its name."""
    if len(files) > 1:
        raise PermanentError(f"{' and '.join(map(str, files))} have the same name. Remove or rename one.")
    path = files[0]
    text = read_text(path)
    try:
        _refuse_excess(text, path)
        data = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        tabs = " Indent with spaces, not tabs." if "\n\t" in text else ""
        raise PermanentError(f"{path}{line}: not valid YAML: {error.problem}.{tabs}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise PermanentError(f"{path}: not valid YAML: {error}. Save it as plain UTF-8 text.") from None
    return parse_job(data, str(path))


def parse_job(data: Any, origin: str) -> Job:
    if not isinstance(data, Mapping):
        raise PermanentError(f"{origin}: a job is a mapping with the keys 'source' and 'target'.")
    try:
        return Job.model_validate(dict(data))
    except ValidationError as error:
        raise PermanentError(f"{origin}: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """Pydantic's findings as sentences, without the input, which may hold a secret."""
    sentences = []
    for problem in error.errors()[:5]:
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            message = "this key is required; add it"
        elif problem["type"] == "string_type" and isinstance(problem["input"], int | float):
            message += "; put the value in quotes"
        place = ".".join(map(str, problem["loc"]))
        sentences.append(f"{place}{': ' if place else ''}{message}{'' if message[-1] in '.?' else '.'}")
    return " ".join(sentences)


def _refuse_excess(text: str, path: Path) -> None:
    """Measure the document, with its aliases expanded, before anything is built from it."""
    values = 0
    opened: list[tuple[str | None, int]] = []
    anchored: dict[str | None, int] = {}
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            # Until it is closed: an alias inside its own anchor never ends.
            anchored[event.anchor] = MOST_VALUES
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            anchored[anchor] = values - start
        values += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > DEEPEST_NESTING or values > MOST_VALUES:
            raise PermanentError(
                f"{path} nests deeper than {DEEPEST_NESTING} levels or holds more than {MOST_VALUES:,} "
                "values. Make the job smaller."
            )
