"""A job with both of its ends opened: source, steps and target."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from rowferry.connections import Connections
from rowferry.core.definition import Definition
from rowferry.errors import PermanentError, RowferryError, TransientError, patiently
from rowferry.id_set import IdSet
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.job.targets import SearchTargetSpec
from rowferry.keys import Ids, Key
from rowferry.modes import Mode
from rowferry.schema import Field
from rowferry.scopes import Scope
from rowferry.sources import open_source
from rowferry.sources.base import Lookup, OffersColumns, Page, Source, Split
from rowferry.targets import open_target
from rowferry.targets.base import Guest, Index, TakesColumns, Target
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
        source = open_source(self.job, self.connections, self.include)
        if isinstance(source, Lookup) and isinstance(self.job.target, SearchTargetSpec):
            source.find_marked_with(self._marked)
        return source

    @cached_property
    def target(self) -> Target:
        target = open_target(self.name, self.job, self.connections, self.include)
        if isinstance(target, Guest):
            target.write_as(lambda: (self.definition.digest, self.ids.shape))
        return target

    @cached_property
    def pipeline(self) -> Pipeline:
        return self.pipeline_for(self.source.schema)

    def pipeline_for(self, schema: Field, *, keeps_passages: bool = False) -> Pipeline:
        keeps_passages |= isinstance(self.job.target, SearchTargetSpec)
        types = self.job.target.field_specs()
        return Pipeline(self.job.transform, types, schema, self.include, keeps_passages)

    @cached_property
    def ids(self) -> Ids:
        if not self.source.key:
            raise PermanentError("The target needs an id for each document. Set source.key.")
        return self.job.target.ids(self.source.key)

    @cached_property
    def definition(self) -> Definition:
        return Definition(self.source, self.job, self.target)

    @cached_property
    def lookup(self) -> Lookup | None:
        """The source, if it can be asked about single keys."""
        return self.source if isinstance(self.source, Lookup) else None

    @cached_property
    def index(self) -> Index | None:
        """The target, if it can be read back."""
        return self.target if isinstance(self.target, Index) else None

    @cached_property
    def guest(self) -> Guest | None:
        """The target, if it is an index that others write to as well."""
        return self.target if isinstance(self.target, Guest) else None

    @property
    def comparable_ends(self) -> tuple[Lookup, Index] | None:
        return (self.lookup, self.index) if self.lookup and self.index else None

    @property
    def modes(self) -> frozenset[Mode]:
        modes = self.source.modes & self.target.modes
        return modes if self.comparable_ends else modes - _NEED_COMPARING

    @property
    def takes_columns(self) -> bool:
        """Whether the target can do with columns, and no step needs a record."""
        target, pipeline = self.target, self.pipeline
        return isinstance(target, TakesColumns) and pipeline.is_idle and target.takes_columns(pipeline.schema)

    def pages(
        self, scope: Scope, split: Split, cursor: Any, size: int, *, in_columns: bool
    ) -> Iterator[Page]:
        """A page may come as records although columns were asked for."""
        if in_columns and isinstance(self.source, OffersColumns):
            return self.source.pages_in_columns(scope, split, cursor, size)
        return self.source.pages(scope, split, cursor, size)

    def _marked(self, marks: Sequence[str]) -> Iterator[list[Key]]:
        index, live = self.index, self.target.live()
        if not (index and live):
            raise PermanentError("No generation is live any more. Start a new run.")
        for ids in patiently(lambda: IdSet(index.marked(live.name, marks))).chunks():
            yield list(filter(None, map(self.ids.decode, ids)))

    def reopen_source(self) -> None:
        self.source.close()
        for name in ("source", "lookup", "pipeline", "ids", "definition"):
            vars(self).pop(name, None)

    def reopen(self) -> None:
        """Close both ends until they are next used."""
        self.close()
        for name in vars(self).keys() - {field.name for field in fields(self)}:
            delattr(self, name)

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
