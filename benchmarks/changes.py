"""Changing a job: an audit, the diff of an edit, and the rollback of that edit."""

from dataclasses import astuple
from typing import Any

import msgspec

from benchmarks import data, programs
from benchmarks.bench import Bench, by_command
from benchmarks.engines import Indexes
from benchmarks.jobs import BenchJob
from benchmarks.results import BenchmarkError, check_written
from rowferry.state.records import Outcome

# The exit code of a diff that finds differences.
DIFFERS = 3


class _WithoutTheLog(BenchJob):
    def definition(self) -> dict[str, Any]:
        job = super().definition()
        del job["source"]["binlog"]
        return job


def measure(engine: str, bench: Bench) -> None:
    """It takes two rebuilds, so all but the sample goes once."""
    with bench.indexes("wide", bench.size.wide, engine).cleared() as indexes:
        job = indexes.job
        by_command(job, mode="rebuild")
        bench.save(f"audit.{engine}", by_command(job, mode="audit"), unchanged=job.rows)
        for _ in range(bench.short_repeats):
            bench.results.add(_edited(job, "diff", exits=DIFFERS).named(f"diff.{engine}", job.rows))
        bench.results.add(_edited(job, "diff", "--all", exits=DIFFERS).named(f"diff.all.{engine}", job.rows))
        bench.results.add(_roll_back(indexes).named(f"rollback.log.{engine}", job.rows))


def roll_back_without_the_log(engine: str, bench: Bench) -> None:
    job = _WithoutTheLog(*astuple(bench.indexes("wide", bench.size.wide, engine).job))
    with Indexes(job).cleared() as indexes:
        by_command(job, mode="rebuild")
        bench.results.add(_roll_back(indexes).named(f"rollback.{engine}", job.rows))


def _roll_back(indexes: Indexes) -> programs.Timed:
    """Rebuild the edited job, change some rows, and time the rollback."""
    job, first = indexes.job, indexes.behind_alias()
    _edited(job, "run", "--mode=rebuild")
    with data.changed_rows(job.rows) as changed, data.deleted_rows(job.rows) as deleted:
        run = _edited(job, "rollback", "--json")
    check_written("The rollback", msgspec.json.decode(run.output, type=Outcome).total.written, changed)
    found = indexes.behind_alias(), indexes.count(job.name)
    if found != (expected := (first, job.rows - deleted)):
        raise BenchmarkError(f"The rollback's index and documents are {found}, not {expected}.")
    return run


def _edited(job: BenchJob, command: str, *options: str, exits: int = 0) -> programs.Timed:
    """Run a command for the job with one field renamed."""
    edited = job.definition()
    edited["transform"].append({"rename": {"text_30": "note"}})
    return programs.rowferry(edited, job.connections(), *options, name=job.name, command=command, exits=exits)
