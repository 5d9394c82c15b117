"""The `rowferry` command."""

import atexit
import gc
import io
import signal
import sys

from rowferry.run.local.gc_tuning import seldom_collecting


def main() -> None:
    # Collecting the garbage of a process that is about to end takes a tenth of a short command's time.
    atexit.register(gc.freeze)
    with seldom_collecting():
        _run()


def _run() -> None:
    from rowferry.cli.app import app

    # JSON is UTF-8, whatever the locale of a cron job.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Treat SIGTERM as Ctrl-C, so that a stopped rebuild removes its unfinished generation.
    signal.signal(signal.SIGTERM, _interrupt)
    app(prog_name="rowferry")


def _interrupt(number: int, _: object) -> None:
    raise KeyboardInterrupt(number)
