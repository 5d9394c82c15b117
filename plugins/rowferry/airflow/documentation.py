"""What a DAG says about itself in Airflow's UI, as Markdown."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from rowferry.airflow.outline import without_credentials
from rowferry.job.model import After, Job
from rowferry.job.params import RunParams
from rowferry.job.sources import ChildSpec, RelationSpec

_SHOWN_IN_THE_TREE = ("table", "sql", "columns", "where", "updated_at", "children")


def describe(job: Job) -> str:
    source, target = job.source, job.target
    is_tree = isinstance(source, RelationSpec)
    sections = {
        f"Source: {source.type}": _settings(source.shape("type", *(_SHOWN_IN_THE_TREE if is_tree else ()))),
        "Tables": list(_tree(source)) if isinstance(source, RelationSpec) else [],
        "Steps": [
            f"{number}. {name}: {_code(given)}"
            for number, step in enumerate(job.transform, 1)
            for name, given in step.shape().items()
        ],
        f"Target: {target.type}": _settings(
            target.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"type"})
        ),
        "Run parameters": [
            f"- `{name}`: {' '.join(str(field.description).split())}"
            for name, field in RunParams.model_fields.items()
        ],
    }
    parts = [f"A Rowferry job from **{source.type}** to **{target.type}**. It runs {_when(job)}."]
    parts += ["\n".join([f"### {title}", "", *lines]) for title, lines in sections.items() if lines]
    return "\n\n".join(parts) + "\n"


def _when(job: Job) -> str:
    if isinstance(job.schedule, After):
        return f"after each run of {_code(job.schedule.after)}"
    return f"on the schedule {_code(job.schedule)}" if job.schedule else "when triggered"


def _settings(given: Mapping[str, Any]) -> list[str]:
    return [f"- {name}: {_code(without_credentials(value))}" for name, value in given.items()]


def _tree(relation: RelationSpec, field: str | None = None, depth: int = 0) -> Iterator[str]:
    origin = _code(relation.table) if relation.table else f"the query {_code(relation.sql)}"
    notes = [origin]
    if isinstance(relation, ChildSpec):
        joins = " and ".join(f"{child} = parent.{parent}" for child, parent in relation.join.items())
        many = f"rows by {_code(relation.by)}" if relation.by else "one row" if relation.one else "rows"
        notes = [f"**{_code(field)}**: {many} of {origin} on {_code(joins)}"]
        if relation.value:
            notes.append(f"just {_code(relation.value)}")
    if relation.columns:
        names = [name for one in relation.columns for name in ([one] if isinstance(one, str) else one)]
        notes.append(f"columns {_code(', '.join(names))}")
    if relation.where:
        notes.append(f"where {_code(relation.where)}")
    if relation.updated_at:
        notes.append(f"watches {_code(relation.updated_at)}")
    yield f"{'  ' * depth}- {'; '.join(notes)}"
    for name, child in relation.children.items():
        yield from _tree(child, name, depth + 1)


def _code(value: Any) -> str:
    """A code span on one line, in which Markdown and HTML mean nothing."""
    is_plain = isinstance(value, str) and value.strip()
    text = re.sub(r"\s*[\r\n]\s*", " ", value if is_plain else json.dumps(value, ensure_ascii=False))
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}"
