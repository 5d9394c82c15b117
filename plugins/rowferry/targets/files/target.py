"""The files target: a folder of part files. A run stages its parts in a work folder that readers ignore."""

import re
from collections.abc import Callable
from contextlib import ExitStack

import msgspec

from rowferry.errors import PermanentError
from rowferry.formats import export
from rowferry.formats.filesystem import Location, locate
from rowferry.job.files import FilesTargetSpec
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.model.connections import Connections
from rowferry.model.modes import Mode
from rowferry.model.schema import Field
from rowferry.model.stats import Stats
from rowferry.state.migrations import read_generation
from rowferry.state.records import Generation, State
from rowferry.targets.base import Load, Writer
from rowferry.targets.files.encoders import open_encoder, suffix_of
from rowferry.targets.files.writer import PartWriter, count_file
from rowferry.targets.run_record_files import RunRecordFiles
from rowferry.targets.staged import require_every_part

_STATE = "_state.json"
# A part's name includes its generation, which shows that this job wrote it.
_PART = re.compile(r"part-\d{5}-(?P<generation>.+)")


def open_target(name: str, job: Job, connections: Connections, include: Include) -> "FilesTarget":
    spec = job.target
    assert isinstance(spec, FilesTargetSpec)
    connection = connections.get(spec.conn_id) if spec.conn_id else None
    return FilesTarget(name, spec, locate(spec.path, include.folder, connection))


class FilesTarget(RunRecordFiles):
    modes = frozenset({Mode.REBUILD})
    has_ids = False

    def __init__(self, owner: str, spec: FilesTargetSpec, folder: Location) -> None:
        self._owner = owner
        self._spec = spec
        self._folder = folder
        self._work = folder / export.WORK_FOLDER
        self._open_files = ExitStack()
        super().__init__(self._work)

    def check(self, schema: Field | None) -> None:
        entry = self._folder.entry()
        if (entry and not entry.is_folder) or re.search(r"[*?]", self._spec.path):
            raise PermanentError(f"{self._folder} is a file or a glob. Set target.path to a folder.")
        generations = {generation.name for generation in self._generations()}
        for name in self._names(self._folder):
            is_marker = name in (export.SUCCESS, export.SCHEMA)
            if (is_marker and not generations) or (
                name.startswith("part-") and _generation_of(name) not in generations
            ):
                raise PermanentError(
                    f"{self._folder} holds {name}, which this job did not make, and readers would take it "
                    "for part of the export. Move such files away, or name another folder."
                )
        if schema:
            open_encoder(self._spec, schema)

    def layout(self, schema: Field) -> object:
        return export.describe(schema)

    def definition(self) -> object:
        return self._spec.shape("conn_id", "path")

    def live(self) -> Generation | None:
        published = [(at, each) for each in self._generations() if (at := each.state.published_at)]
        return max(published, key=lambda pair: pair[0])[1] if published else None

    def find(self, generation: str) -> Generation | None:
        file = self._work / generation / _STATE
        text = file.read()
        return None if text is None else read_generation(generation, text, stored_on=str(file))

    def create(self, schema: Field, state: State) -> str:
        generation = state.token + suffix_of(self._spec)
        (self._work / generation).make_folder()
        (self._work / generation / _STATE).write(state.to_json())
        described = msgspec.json.format(msgspec.json.encode(export.describe(schema)))
        (self._work / generation / export.SCHEMA).write(described)
        return generation

    def takes_columns(self, schema: Field) -> bool:
        # The writer turns columns into Arrow tables, which only Parquet takes.
        return self._spec.format == "parquet"

    def writer(self, load: Load) -> Writer:
        part = self._work / load.generation / f"part-{load.split:05d}-{load.generation}"
        return PartWriter(part, open_encoder(self._spec, load.schema), self._open_files)

    def confirm(self, generation: str, total: Stats) -> None:
        staged = self._work / generation
        names = {*self._names(staged), *self._names(self._folder)}
        parts = [staged / name for name in names if _generation_of(name) == generation]
        require_every_part(generation, sum(int(count_file(part).read() or 0) for part in parts), total)

    def publish(self, generation: Generation) -> None:
        self._move_into_place(generation.name)
        (self._work / generation.name / _STATE).write(generation.state.to_json(generation.position))

    def prune(self, is_abandoned: Callable[[Generation], bool]) -> list[str]:
        live = self.live()
        others = [each for each in self._generations() if not live or each.name != live.name]
        doomed = [each for each in others if each.state.published_at or is_abandoned(each)]
        if any(not each.state.published_at for each in doomed):
            # An abandoned run may have died while publishing. This puts the earlier export back.
            self._move_into_place(live.name if live else None)
        for each in doomed:
            staged = self._work / each.name
            # The state goes last, so that a prune that is cut short can be repeated.
            for name in set(self._names(staged)) - {_STATE}:
                (staged / name).remove()
            staged.remove(recursive=True)
        if doomed and not self._names(self._work):
            self._work.remove(recursive=True)
        return [each.name for each in doomed]

    def close(self) -> None:
        self._open_files.close()

    def _move_into_place(self, generation: str | None) -> None:
        """Make this generation's parts the folder's only ones. `_SUCCESS` is absent while parts move."""
        folder, names = self._folder, self._names(self._folder)
        others = {each.name for each in self._generations()} - {generation}
        leaving = [(name, owner) for name in names if (owner := _generation_of(name)) in others]
        coming = list(filter(_generation_of, self._names(self._work / generation))) if generation else []
        # An export without parts differs from the next one in its schema alone.
        schema = (self._work / generation / export.SCHEMA).read() if generation else None
        is_complete = export.SUCCESS in names and schema == (folder / export.SCHEMA).read()
        if is_complete and not (leaving or coming):
            return
        (folder / export.SUCCESS).remove()
        for name, owner in leaving:
            (folder / name).move_to(self._work / owner / name)
        if not (generation and schema):
            (folder / export.SCHEMA).remove()
            return
        for name in coming:
            (self._work / generation / name).move_to(folder / name)
        (folder / export.SCHEMA).write(schema)
        (folder / export.SUCCESS).write(b"")

    def _generations(self) -> list[Generation]:
        names = [child.location.name for child in self._work.children() if child.is_folder]
        generations = [generation for name in names if (generation := self.find(name))]
        for generation in generations:
            if generation.state.owner != self._owner:
                raise PermanentError(
                    f"{self._folder} belongs to the job '{generation.state.owner}'. Name another folder, or "
                    "delete this one if that job is gone."
                )
        return generations

    @staticmethod
    def _names(folder: Location) -> list[str]:
        return [child.location.name for child in folder.children()]


def _generation_of(name: str) -> str:
    """Return the generation in a part file's name; empty for any other file."""
    return match["generation"] if (match := _PART.fullmatch(name)) else ""
