"""Runs in PGSync's environment: one full load, and then its reader of the binary log, until it is ended.

On MySQL, `pgsync --daemon` loads every row again before each look at the log. This leaves that out, and
makes PGSync do two things on MySQL as it does them on PostgreSQL. All three are in its favour.
"""

import json
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any


def parse_keys(sync: Any) -> None:
    """Left as text, the children's keys are not stored, so it misses deleted children and any grandchild."""
    fetch = sync.fetchmany

    def parsed(statement: Any) -> Iterator[Any]:
        for keys, *rest in fetch(statement):
            yield json.loads(keys), *rest

    sync.fetchmany = parsed


def join_laterally(sync: Any) -> None:
    """Without LATERAL, MySQL groups each whole child table for every change."""
    build = sync.query_builder.build_queries

    def lateral(node: Any, **options: Any) -> None:
        build(node, **options)
        if not node.is_root:
            node._subquery = node._subquery.lateral()

    sync.query_builder.build_queries = lateral


def main(definition: str, log_file: str, offset: str) -> None:
    sync = import_module("pgsync.sync").Sync(json.loads(definition))
    parse_keys(sync)
    join_laterally(sync)
    sync.search_client.bulk(sync.index, sync.sync())
    print("loaded", flush=True)
    sync.binlog_changes(log_file, int(offset), blocking=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
