"""Files in each format, on the local disk and on HDFS."""

import csv
import gzip
import io
import json
from contextlib import contextmanager
from functools import partial


@contextmanager
def place(name, folder, on_hdfs=False):
    """An empty place: the keys that name it in a job less conn_id, its connection, and its location."""
    from rowferry.formats.filesystem import locate

    if not on_hdfs:
        yield {"type": "files", "path": f"{folder}/{name}"}, None, locate(name, folder)
        return
    from tests.support.connections import started

    fields = started("hdfs")
    location = locate(f"webhdfs://{fields['login']}@{fields['host']}:{fields['port']}/tests/{name}", folder)
    try:
        yield {"type": "files", "path": f"webhdfs://{location.path}"}, fields, location
    finally:
        location.remove(recursive=True)


def encoded(format, rows):
    if format == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    if format == "csv":
        text = io.StringIO()
        writer = csv.DictWriter(text, ["id", "name"], quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue().encode()
    import pyarrow as pa
    import pyarrow.parquet as pq

    data = io.BytesIO()
    table = pa.Table.from_pylist(rows, pa.schema({"id": pa.int64(), "name": pa.string()}))
    pq.write_table(table, data, row_group_size=max(1, len(rows) // 12))
    return data.getvalue()


def published(location):
    """The rows of an export's parts, read without Rowferry's readers."""
    rows = []
    for part in location.children():
        name = part.location.name
        if not name.startswith("part-"):
            continue
        data = gzip.decompress(part.location.read()) if name.endswith(".gz") else part.location.read()
        if ".parquet" in name:
            import pyarrow.parquet as pq

            rows += pq.ParquetFile(io.BytesIO(data)).read().to_pylist()
        elif ".jsonl" in name:
            rows += map(json.loads, data.splitlines())
        else:
            rows += csv.DictReader(io.StringIO(data.decode(), newline=""))
    return rows


@contextmanager
def _source(format, on_hdfs, name, folder, rows):
    with place(f"{name}_in", folder, on_hdfs) as (section, connection, location):
        location.make_folder()
        (location / f"rows.{format}").write(encoded(format, rows))
        yield section | {"key": "id"} | ({"conn_id": "source"} if connection else {}), connection


@contextmanager
def _target(format, on_hdfs, name, folder):
    with place(f"{name}_out", folder, on_hdfs) as (section, connection, location):
        section |= {"format": format} | ({"conn_id": "target"} if connection else {})
        yield section, connection, partial(published, location)


_KINDS = {
    "files-csv": ("csv", False),
    "files-jsonl": ("jsonl", False),
    "files-parquet": ("parquet", False),
    "hdfs-csv": ("csv", True),
    "hdfs-parquet": ("parquet", True),
}
SOURCES = {label: partial(_source, *kind) for label, kind in _KINDS.items()}
TARGETS = {label: partial(_target, *kind) for label, kind in _KINDS.items()}
SLOW = {"hdfs-csv", "hdfs-parquet"}
