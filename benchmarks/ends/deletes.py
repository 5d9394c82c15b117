"""What `deletes` costs: the same MySQL rows into a table and into a topic, without it and with it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec

from benchmarks import data
from benchmarks.bench import Bench
from benchmarks.ends import kafka, table
from benchmarks.programs import Fields, rowferry
from benchmarks.results import BenchmarkError
from dev import stack
from rowferry.state.records import Outcome


class End(NamedTuple):
    target: Fields
    connection: Fields
    # Is given the number of rows that were sent so far, and raises unless the target holds them.
    check: Callable[[int], object]


def into_table(bench: Bench) -> None:
    rows = bench.size.deletes
    stack.start("mysql")
    data.prepare("wide", rows)
    wide, copy = data.database("wide", rows), data.database("deletes", rows)
    end = End({"type": "table", "name": "wide"}, copy, lambda _: table.check_copy("The job", wide, copy))
    for deletes in (False, True) * bench.repeats:
        with table.empty_copy(wide, copy):
            _measure(bench, end, deletes)


def into_topic(bench: Bench) -> None:
    rows = bench.size.deletes
    with kafka.broker_and_table(rows):
        end = End({"type": "kafka", "topic": kafka.TOPIC}, stack.connection("kafka"), kafka.topic_digest)
        # Or the first side would pay for the broker's warming up.
        kafka.fill_by_loop(rows)
        for deletes in (False, True) * bench.repeats:
            kafka.new_topic()
            _measure(bench, end, deletes)


def _measure(bench: Bench, end: End, deletes: bool) -> None:
    rows, run = bench.size.deletes, partial(_run, bench, end, deletes)
    run("load", "auto", read=rows, written=rows)
    end.check(rows)
    if deletes:
        run("reconcile", "reconcile", read=rows, written=0)
    with data.changed_rows(rows) as changed:
        run("sync", "sync", read=changed, written=changed)
        end.check(rows + changed)


def _run(bench: Bench, end: End, deletes: bool, work: str, mode: str, *, read: int, written: int) -> None:
    name = f"deletes.{end.target['type']}.{work}.{'with' if deletes else 'without'}"
    job = {
        "source": {"conn_id": "source", "table": "wide", "updated_at": "updated_ms"},
        "target": end.target | {"conn_id": "target", "deletes": deletes},
    }
    connections = {"source": data.database("wide", bench.size.deletes), "target": end.connection}
    run = rowferry(job, connections, "--json", f"--mode={mode}")
    total = msgspec.json.decode(run.output, type=Outcome).total
    if (total.read, total.written) != (read, written):
        raise BenchmarkError(f"{name} read {total.read} and wrote {total.written}, not {read} and {written}.")
    bench.results.add(run.named(name, read))
