"""A rebuild and two reconciles of the wide rows, for a job with a Python step and for one in place."""

import tempfile
from dataclasses import astuple
from functools import partial
from typing import Any
from xml.etree import ElementTree

from benchmarks.bench import Bench, Runner, by_command
from benchmarks.engines import Indexes
from benchmarks.jobs import BenchJob
from rowferry.targets.search.encoding import OWNER
from rowferry.targets.search.solr import configset, own_fields


class _WithPython(BenchJob):
    def definition(self) -> dict[str, Any]:
        job = super().definition()
        job["transform"].append({"python": "benchmarks.shouting:shout"})
        return job


class _InPlace(BenchJob):
    def definition(self) -> dict[str, Any]:
        job = super().definition()
        target = {key: job["target"][key] for key in ("type", "conn_id")}
        return job | {"target": target | {"name": Indexes(self).baseline, "in_place": True}}


def with_python(engine: str, bench: Bench) -> None:
    indexes = bench.indexes("wide", bench.size.wide, engine)
    for _ in range(bench.repeats):
        with indexes.cleared():
            _measure(bench, f"python.{engine}", _WithPython(*astuple(indexes.job)), by_command)


def in_place(engine: str, bench: Bench) -> None:
    indexes = bench.indexes("wide", bench.size.wide, engine)
    for _ in range(bench.repeats):
        with indexes.cleared(), tempfile.TemporaryDirectory() as home:
            indexes.create_baseline()
            if indexes.is_solr:
                _add_owner_field(indexes)
            job = _InPlace(*astuple(indexes.job))
            _measure(bench, f"in_place.{engine}", job, partial(by_command, home=home))


def _add_owner_field(indexes: Indexes) -> None:
    """Do what the run would ask an administrator for, since it can't edit a generation's schema."""
    schema = ElementTree.fromstring(configset.generated(indexes.schema)["schema.xml"])
    for tag, attributes in own_fields.lines_for(lambda name: name == OWNER):
        ElementTree.SubElement(schema, tag, attributes)
    upload = f"admin/configs?action=UPLOAD&name={indexes.baseline}&filePath=schema.xml&overwrite=true"
    indexes.call("POST", upload, data=ElementTree.tostring(schema))
    indexes.call("GET", f"admin/collections?action=RELOAD&name={indexes.baseline}")


def _measure(bench: Bench, name: str, job: BenchJob, runner: Runner) -> None:
    bench.save(f"rebuild.{name}", runner(job, mode="rebuild"), read=job.rows, written=job.rows)
    bench.reconcile_twice(f"reconcile.{name}", job, runner)
