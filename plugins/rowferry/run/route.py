"""A job with both of its ends opened: source, steps and target."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import msgspec
from xxhash import xxh3_128_hexdigest

from rowferry.batch import Batch
from rowferry.connections import Connections
from rowferry.errors import PermanentError, RowferryError, TransientError
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.keys import Ids, Key
from rowferry.modes import Mode
from rowferry.schema import Field
from rowferry.sources import open_source
from rowferry.sources.base import Lookup, Page, Source
from rowferry.targets import open_target
from rowferry.targets.base import Index, Target
from rowferry.transform.pipeline import Pipeline

_NEED_COMPARING = {Mode.RECONCILE, Mode.AUDIT}


@dataclass
class Route:
    """Each end is opened when it is first used."""

    name: str
    job: Job
    connections: Connections
    include: Include

    @cached_property
    def source(self) -> Source:
        return open_source(self.job, self.connections, self.include)

    @cached_property
    def target(self) -> Target:
        return open_target(self.name, self.job, self.connections, self.include)

    @cached_property
    def pipeline(self) -> Pipeline:
        return self.pipeline_for(self.source.schema)

    def pipeline_for(self, schema: Field) -> Pipeline:
        return Pipeline(self.job.transform, self.job.target.fields, schema, self.include)

    @cached_property
    def ids(self) -> Ids:
        if not self.source.key:
            raise PermanentError("The target needs an id for each document. Set source.key.")
        return self.job.target.ids(self.source.key)

    @cached_property
    def comparable_ends(self) -> tuple[Lookup, Index] | None:
        """Both ends, if each can be asked about single keys."""
        if isinstance(self.source, Lookup) and isinstance(self.target, Index):
            return self.source, self.target
        return None

    @property
    def modes(self) -> frozenset[Mode]:
        modes = self.source.modes & self.target.modes
        return modes if self.comparable_ends else modes - _NEED_COMPARING

    @cached_property
    def definition(self) -> str:
        """A hash of whatever shapes a document. If a release changed it, every index would be rebuilt."""
        parts = [
            self.source.definition(),
            [step.shape() for step in self.job.transform],
            self.target.definition(),
        ]
        return xxh3_128_hexdigest(msgspec.json.encode(parts, order="sorted"))

    def to_batch(self, page: Page) -> Batch:
        batch = Batch(page.records, [], rejects=list(page.rejects))
        if self.target.has_ids:
            batch.ids = list(map(self.ids.encode, page.keys or ()))
            batch.absent = list(map(self.ids.encode, page.gone))
        return self.pipeline.apply(batch)

    def keys_of(self, ids: Sequence[str]) -> list[Key]:
        return [key for key in map(self.ids.decode, ids) if key is not None]

    def batch_of(self, source: Lookup, ids: Sequence[str]) -> Iterator[Batch]:
        """What the ids should hold now. One that no row encodes to exactly is absent."""
        if unreadable := [id for id in ids if self.ids.decode(id) is None]:
            yield Batch([], [], absent=unreadable)
        yield from map(self.to_batch, source.fetch(self.keys_of(ids)))

    def close(self) -> None:
        for end in ("source", "target"):
            if end in vars(self):
                getattr(self, end).close()


@contextmanager
def opened(name: str, job: Job, connections: Connections, include: Include) -> Iterator[Route]:
    """The route, closed afterwards. Errors name the job."""
    route = Route(name, job, connections, include)
    try:
        yield route
    except RowferryError as error:
        family = TransientError if isinstance(error, TransientError) else PermanentError
        raise family(f"Job '{name}': {error}") from error.__cause__
    finally:
        route.close()
