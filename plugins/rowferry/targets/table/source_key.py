"""Where the source's key ends up in the table. A wrong guess would delete other rows."""

from collections.abc import Sequence

from rowferry.errors import PermanentError
from rowferry.job.model import Job
from rowferry.job.sources import SqlSourceSpec
from rowferry.schema import Field


def key_fields(job: Job, given: Sequence[str] | None, names: Sequence[str], schema: Field) -> Sequence[str]:
    """The fields or columns that hold the parts called `names`; empty if that is not certain."""
    if given:
        if len(given) != len(names) and names:
            raise PermanentError(
                f"target.key must name one column for each part of the source's key: {', '.join(names)}."
            )
        return given
    by_lower_case = {name.lower(): name for name in schema.fields}
    fields = [by_lower_case.get(_after_steps(job, name.lower())) for name in names]
    return [field for field in fields if field] if all(fields) else []


def _after_steps(job: Job, name: str) -> str:
    """The field's last name, or '' if another value may have taken its place."""
    listed = job.source.columns or () if isinstance(job.source, SqlSourceSpec) else ()
    if any(name in map(str.lower, item) for item in listed if isinstance(item, dict)):
        return ""
    for step in job.transform:
        renamed = {old.lower(): new.lower() for old, new in (step.rename or {}).items()}
        if name in renamed:
            name = renamed[name]
        elif name in renamed.values() or (step.concat and step.concat.into.lower() == name):
            return ""
    return name
