"""The report target. A generation is a folder of spilled records; publishing it writes the file.

WORK_DIR/JOB/published.json        the live generation, and the files that this job wrote
WORK_DIR/JOB/GENERATION/state.json
WORK_DIR/JOB/GENERATION/00000.split, 00000-*.parquet
"""

import logging
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec

from rowferry.errors import PermanentError
from rowferry.formats.arrow import to_table
from rowferry.formats.filesystem import Location, locate
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.job.report_target import SUFFIXES, ReportTargetSpec
from rowferry.model.connections import Connections
from rowferry.model.modes import Mode
from rowferry.model.schema import Field
from rowferry.model.stats import Stats
from rowferry.state.migrations import read_generation
from rowferry.state.records import Generation, State
from rowferry.targets.base import Load, Target, Writer
from rowferry.targets.report import grouping, spill
from rowferry.targets.report.render import render
from rowferry.targets.run_record_files import RunRecordFiles
from rowferry.targets.staged import require_every_part

log = logging.getLogger(__name__)

_STATE = "state.json"


class _Published(msgspec.Struct):
    generation: str | None = None
    files: set[str] = set()


def open_target(name: str, job: Job, connections: Connections, include: Include) -> Target:
    assert isinstance(job.target, ReportTargetSpec)
    return ReportTarget(name, job.target, connections, include)


class ReportTarget(RunRecordFiles):
    modes = frozenset({Mode.REBUILD})
    has_ids = False

    def __init__(self, name: str, spec: ReportTargetSpec, connections: Connections, include: Include) -> None:
        self._spec = spec
        self._include = include
        connection = connections.get(spec.conn_id) if spec.conn_id else None
        path = locate(spec.path, include.folder, connection)
        self._files = (
            {spec.suffix: path} if spec.suffix else {end: path.at(path.path + end) for end in SUFFIXES}
        )
        work_dir = (
            locate(spec.work_dir, include.folder, connection) if spec.work_dir else path.parent / ".rowferry"
        )
        self._folder = work_dir / name
        self._record = self._folder / "published.json"
        super().__init__(self._folder)

    def check(self, schema: Field | None) -> None:
        self._refuse_foreign_files()
        grouping.expressions(self._spec)
        if self._spec.reduce:
            self._include.function(self._spec.reduce)
        # What a Python step makes is known only once it has run.
        if schema and not schema.open:
            for name in self._spec.group_by:
                if name not in schema.fields and not schema.find(tuple(name.split("."))):
                    raise grouping.no_such_field(name, (".".join(path) for path, _ in schema.walk()))
            with grouping.database() as database:
                grouping.aggregation(database.from_arrow(spill.spillable(to_table([], schema))), self._spec)

    def layout(self, schema: Field) -> object:
        return self._spec.shape("type", "conn_id", "work_dir", "fields")

    def definition(self) -> object:
        return self._spec.shape("conn_id", "work_dir")

    def live(self) -> Generation | None:
        name = self._published().generation
        return self.find(name) if name else None

    def find(self, generation: str) -> Generation | None:
        file = self._folder / generation / _STATE
        stored = file.read()
        return None if stored is None else read_generation(generation, stored, stored_on=str(file))

    def create(self, schema: Field, state: State) -> str:
        for file in self._files.values():
            file.parent.make_folder()
        (self._folder / state.token).make_folder()
        (self._folder / state.token / _STATE).write(state.to_json())
        return state.token

    def takes_columns(self, schema: Field) -> bool:
        return True

    def writer(self, load: Load) -> Writer:
        return spill.SpillWriter(self._folder / load.generation, load, self._spec)

    def confirm(self, generation: str, total: Stats) -> None:
        # Once the file is written, the spilled records are gone.
        if generation != self._published().generation:
            records = sum(split.records for split in spill.manifests(self._folder / generation))
            require_every_part(generation, records, total)

    def publish(self, generation: Generation) -> None:
        self._write_file(generation.name)
        (self._folder / generation.name / _STATE).write(generation.state.to_json(generation.position))

    def prune(self, is_abandoned: Callable[[Generation], bool]) -> list[str]:
        live, pruned = self._published().generation, []
        for folder in (entry.location for entry in self._folder.children() if entry.is_folder):
            if not (found := self.find(folder.name)):
                continue
            if folder.name == live:
                for entry in folder.children():
                    if entry.location.name != _STATE:
                        entry.location.remove()
            elif found.state.published_at or is_abandoned(found):
                for file in self._files.values():
                    _draft(file, folder.name).remove()
                folder.remove(recursive=True)
                pruned.append(folder.name)
        return pruned

    def close(self) -> None:
        pass

    def _write_file(self, generation: str) -> None:
        published = self._published()
        if published.generation == generation:
            return
        with tempfile.TemporaryDirectory(prefix="rowferry-") as scratch:
            finished = render(self._folder / generation, self._spec, self._include, Path(scratch))
            file = self._files[finished.suffix]
            self._refuse_foreign_files()
            # Recorded first, so that the next try still knows the file as its own.
            self._store_published(published.generation, published.files | {self._as_given(finished.suffix)})
            _deliver(finished, file, generation)
        # The result may have crossed the size that picks the format.
        for other in self._files.values():
            if other is not file:
                other.remove()
        removed = {self._as_given(suffix) for suffix in self._files}
        self._store_published(generation, (published.files - removed) | {self._as_given(finished.suffix)})
        log.info("Wrote %s.", file)

    def _published(self) -> _Published:
        try:
            return msgspec.json.decode(self._record.read() or b"{}", type=_Published)
        except msgspec.DecodeError as error:
            raise PermanentError(f"{self._record} is damaged ({error}). Delete it, and the report.") from None

    def _store_published(self, generation: str | None, files: set[str]) -> None:
        self._record.write(msgspec.json.encode(_Published(generation, files), order="sorted"))

    def _as_given(self, suffix: str) -> str:
        """Return the file's path as the job gives it, which holds wherever the include folder lies."""
        return self._spec.path if self._spec.suffix else self._spec.path + suffix

    def _refuse_foreign_files(self) -> None:
        ours = self._published().files
        for suffix, file in self._files.items():
            if (entry := file.entry()) and (entry.is_folder or self._as_given(suffix) not in ours):
                raise PermanentError(
                    f"{file} exists, and this job has no record of writing it. Move it away, or change "
                    "target.path."
                )


def _draft(file: Location, generation: str) -> Location:
    return file.parent / f".{generation}.draft"


def _deliver(finished: Path, file: Location, generation: str) -> None:
    """Copy the report into place through a draft, so that readers never see a partial file."""
    draft = _draft(file, generation)
    with file.blamed(), finished.open("rb") as local, draft.open("wb") as copy:
        shutil.copyfileobj(local, copy)
    draft.move_to(file)
