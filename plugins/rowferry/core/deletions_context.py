"""A context that can only delete, for a generation whose documents can no longer be built."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from rowferry.core.context import JobContext
from rowferry.errors import PermanentError
from rowferry.job.model import Job
from rowferry.job.sources import SqlSourceSpec
from rowferry.model.schema import Field
from rowferry.model.source_identity import Origins
from rowferry.targets.base import JobIdentity
from rowferry.transform.pipeline import Pipeline
from rowferry.util.sql_names import fold


@dataclass(kw_only=True)
class DeletionsContext(JobContext):
    """Its source reads only the root's key. Its target is that of the whole job, to show ownership."""

    whole_job: Job
    # The generation's definition, and the fields of its documents.
    digest: str
    schema: Field

    @cached_property
    def pipeline(self) -> Pipeline:
        # A document of the key alone would replace a whole one.
        raise PermanentError("The job of the live generation can't be built, so it only delivers deletions.")

    def ask_origins(self, known: Origins | None = None) -> Origins:
        return replace(super().ask_origins(known), shards=self.whole_job.shards_digest)

    @property
    def _job_of_target(self) -> Job:
        return self.whole_job

    def _identity(self) -> JobIdentity:
        return JobIdentity(self.digest, self.ids.shape, self.schema, self.schema, self.source.key)


def narrowed_jobs(job: Job, key: list[str] | None, *, syncs: bool) -> list[Job]:
    """Return the job with only its key: first with its filter, and then without, which finds more rows."""
    source = job.source
    assert isinstance(source, SqlSourceSpec)
    names = {*map(fold, key or ())}
    only_key: dict[str, Any] = {
        "key": key,
        "columns": [{name: text} for name, text in source.computed() if fold(name) in names],
        "children": {},
    } | ({"updated_at": None, "changed": None} if source.reads_log or not syncs else {})
    only_key |= {} if syncs else {"binlog": False, "wal": False, "watch": {}}
    choices: list[dict[str, Any]] = [{}, {"where": None}, {"watch": {}}, {"where": None, "watch": {}}]
    sources = [source.model_copy(update=only_key | choice) for choice in choices]
    return [
        job.model_copy(update={"source": each, "transform": []})
        for at, each in enumerate(sources)
        if each not in sources[:at]
    ]
