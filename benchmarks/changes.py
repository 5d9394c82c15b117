"""Changing a job: an audit, the diff of an edit, and the rollback of that edit."""

import msgspec

from benchmarks import data, programs
from benchmarks.bench import Bench, by_command
from benchmarks.results import BenchmarkError
from rowferry.state.records import Outcome

# The exit code of a diff that finds differences.
DIFFERS = 3


def measure(engine: str, bench: Bench) -> None:
    """It takes two rebuilds, so all but the sample goes once."""
    with bench.indexes("wide", bench.size.wide, engine).cleared() as indexes:
        job = indexes.job
        edited = job.definition()
        edited["transform"].append({"rename": {"text_30": "note"}})

        def after_the_edit(command: str, *options: str, exits: int = 0) -> programs.Timed:
            return programs.rowferry(
                edited, job.connections(), *options, name=job.name, command=command, exits=exits
            )

        by_command(job, mode="rebuild")
        first = indexes.behind_alias()
        bench.save(f"audit.{engine}", by_command(job, mode="audit"), unchanged=job.rows)
        for _ in range(bench.short_repeats):
            bench.results.add(after_the_edit("diff", exits=DIFFERS).named(f"diff.{engine}", job.rows))
        bench.results.add(
            after_the_edit("diff", "--all", exits=DIFFERS).named(f"diff.all.{engine}", job.rows)
        )
        after_the_edit("run", "--mode=rebuild")
        with data.changed_rows(job.rows) as changed, data.deleted_rows(job.rows) as deleted:
            run = after_the_edit("rollback", "--json")
        total = msgspec.json.decode(run.output, type=Outcome).total
        found = indexes.behind_alias(), total.written, indexes.count(job.name)
        if found != (expected := (first, changed, job.rows - deleted)):
            raise BenchmarkError(f"The rollback's index, writes and documents are {found}, not {expected}.")
        bench.results.add(run.named(f"rollback.{engine}", job.rows))
