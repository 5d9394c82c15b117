"""Runs in PGSync's environment: its first full load, as `Sync.pull` does it. Prints the seconds.

Its start-up, and the reading of the binary log that would follow, are left out.
"""

import sys
import time
from importlib import import_module
from operator import itemgetter
from typing import Any

from benchmarks.baselines.wide_document import COLUMNS, wide_document


def main(database: str, index: str) -> None:
    nodes = {"table": "wide", "schema": database, "columns": COLUMNS}
    sync = import_module("pgsync.sync").Sync({"database": database, "index": index, "nodes": nodes})
    row_of = itemgetter(*COLUMNS)

    def as_a_plugin_would(action: dict[str, Any]) -> dict[str, Any]:
        action["_source"] = wide_document(row_of(action["_source"]))
        return action

    began = time.perf_counter()
    sync.search_client.bulk(index, map(as_a_plugin_would, sync.sync()))
    print(time.perf_counter() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
