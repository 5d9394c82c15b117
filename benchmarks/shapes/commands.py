"""Times each command and mode once, for each shape."""

import json
import secrets
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from benchmarks import data, programs
from benchmarks.bench import Bench
from benchmarks.engines import Indexes
from benchmarks.results import BenchmarkError
from benchmarks.shapes.distance import distant
from benchmarks.shapes.tables import SHAPES, ShapeJob
from dev import stack

ENGINE = "opensearch"
CHANGED_ROWS = 10


class Step(NamedTuple):
    # That of its measurement. Empty for a step that only prepares the next.
    name: str
    command: str
    options: tuple[str, ...] = ()
    # The counts that its report must have.
    counts: dict[str, int] | None = None


def measure(name: str, bench: Bench) -> None:
    stack.start("mysql", ENGINE)
    shape = SHAPES[name]
    job = ShapeJob(name, max(1, bench.size.shapes // shape.fewer), ENGINE)
    job.prepare()
    with Indexes(job).cleared() as indexes, ExitStack() as cleanup:
        proxies = {
            id: cleanup.enter_context(distant(to, shape.seconds_away))
            for id, to in job.connections().items()
            if shape.seconds_away
        }
        connections = job.connections() | {id: proxy.connection for id, proxy in proxies.items()}
        for step in steps(indexes, shape.first_table):
            before = sum(proxy.round_trips for proxy in proxies.values())
            run = _run(job, connections, step)
            details = {"cpu_tasks": run.cpu_seconds}
            if proxies:
                details["round_trips"] = sum(proxy.round_trips for proxy in proxies.values()) - before
            if step.name:
                measured = run.named(f"shapes.{name}.{step.name}", job.documents(), details=details)
                bench.results.add(measured)


def steps(indexes: Indexes, table: str) -> Iterator[Step]:
    """Yield the steps in their order. Each must be carried out before the next is asked for."""
    job = indexes.job
    (source, target), count = job.connections(), job.documents()
    yield Step("init", "init", (f"--source={source}", f"--table={table}", f"--target={target}"))
    yield Step("check", "check")
    yield Step("preview", "preview")
    # The generation to roll back to, which also warms the engine up.
    yield Step("", "run", ("--mode=rebuild",))
    yield Step("rebuild", "run", ("--mode=rebuild",), {"written": count})
    key = indexes.any_id(job.name)
    yield Step("reconcile", "run", ("--mode=reconcile",), {"unchanged": count, "written": 0})
    yield Step("audit", "run", ("--mode=audit",), {"unchanged": count})
    yield Step("keys", "run", (f"--key={key}",), {"written": 1})
    yield Step("status", "status")
    yield Step("explain", "explain", (key,))
    yield Step("diff", "diff")
    yield Step("search", "search", ("lantern", "kettle"))
    yield Step("rejects", "rejects")
    where = job.definition()["source"].get("where", "TRUE")
    with data.session(job.database) as cursor:
        statement = f"UPDATE {table} SET name = %s WHERE {where} LIMIT {CHANGED_ROWS}"
        changed = cursor.execute(statement, (f"lantern {secrets.token_hex(2)}",))
    yield Step("sync", "run", ("--mode=sync",), {"written": changed})
    yield Step("rollback", "rollback", (), {"written": changed})


def _run(job: ShapeJob, connections: dict[str, dict[str, Any]], step: Step) -> programs.Timed:
    definition = None if step.command == "init" else job.definition()
    options = (*step.options, "--json") if step.counts else step.options
    run = programs.rowferry(definition, connections, *options, name=job.name, command=step.command)
    if step.counts and not step.counts.items() <= (total := json.loads(run.output)["total"]).items():
        raise BenchmarkError(f"The {step.name} of {job.name} reported {total}, not {step.counts}.")
    return run
