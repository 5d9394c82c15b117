"""The usual script: read a page with LIMIT and OFFSET, send it, and go on to the next."""

import json
import time
from collections.abc import Sequence

from benchmarks import data
from benchmarks.baselines.wide_document import wide_document
from benchmarks.engines import Indexes
from benchmarks.results import Measurement

PAGE = 1000


def measure(targets: Sequence[Indexes], stride: int) -> list[Measurement]:
    """Each page is read once. An engine's time is that reading plus its own sending.

    With a stride above 1, the middle page of every `stride` is timed and stands for them all.
    """
    rows = targets[0].job.rows
    offsets = range(0, rows, PAGE)
    chosen = offsets[min(stride, len(offsets)) // 2 :: stride]
    weight = len(offsets) / len(chosen)
    around = [indexes.create_baseline() for indexes in targets]
    reading, sending, sent = 0.0, [0.0] * len(targets), 0
    with data.session(targets[0].job.database) as cursor:
        for offset in chosen:
            began = time.perf_counter()
            cursor.execute("SELECT * FROM wide ORDER BY id LIMIT %s OFFSET %s", (PAGE, offset))
            documents = list(map(wide_document, cursor.fetchall()))
            reading += time.perf_counter() - began
            sent += len(documents)
            for at, indexes in enumerate(targets):
                began = time.perf_counter()
                ids = [str(document["id"]) for document in documents]
                indexes.send(indexes.body(ids, [json.dumps(document).encode() for document in documents]))
                sending[at] += time.perf_counter() - began

    measurements = []
    for indexes, created, seconds in zip(targets, around, sending, strict=True):
        total = created + (reading + seconds) * weight + indexes.commit_baseline()
        measurement = Measurement(f"offset.{indexes.job.engine}", rows, [total], job=indexes.job.name)
        measurement.details = {"read_seconds": reading * weight, "target_seconds": seconds * weight}
        if len(chosen) == len(offsets):
            measurement.digest = indexes.digest(indexes.baseline, rows)
        else:
            indexes.digest(indexes.baseline, sent, [offset + 1 for offset in chosen])
            measurement.note = f"estimated from one page in {stride}"
        measurements.append(measurement)
    return measurements
