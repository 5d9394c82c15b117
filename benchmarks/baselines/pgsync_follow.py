"""Runs in PGSync's environment: one full load, and then its reader of the binary log, until it is ended.

On MySQL, `pgsync --daemon` loads every row again before each look at the log. This leaves that out.
"""

import json
import sys
from importlib import import_module


def main(definition: str, log_file: str, offset: str) -> None:
    sync = import_module("pgsync.sync").Sync(json.loads(definition))
    sync.search_client.bulk(sync.index, sync.sync())
    print("loaded", flush=True)
    sync.binlog_changes(log_file, int(offset), blocking=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
