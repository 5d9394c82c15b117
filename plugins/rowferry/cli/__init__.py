"""The `rowferry` command."""

import signal
import sys


def main() -> None:
    from rowferry.cli.app import app

    # As with Ctrl-C, a rebuild that is stopped removes its unfinished generation.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    app(prog_name="rowferry")
