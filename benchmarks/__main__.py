"""Measure, then print the table. Results are kept under .dev/bench/."""

import argparse
import signal
import sys
import time
import traceback
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from benchmarks import page
from benchmarks.bench import Bench
from benchmarks.following.jobs import log_jobs
from benchmarks.jobs import scheduled_jobs
from benchmarks.parts import PARTS, SHARING_PARTS, USUAL_PARTS
from benchmarks.results import Results
from benchmarks.scheduler import Scheduler
from benchmarks.sizes import SIZES
from dev.paths import DEV, ROOT
from dev.stack.commands import say


def part_names(text: str) -> list[str]:
    """Return the parts that start with a given name's first word and have its others, in their own order."""
    chosen = set()
    for wanted in text.split(","):
        first, *others = wanted.split(".")
        found = {name for name in PARTS if name.split(".")[0] == first and {*others} <= {*name.split(".")}}
        if not found:
            raise argparse.ArgumentTypeError(f"'{wanted}' is none of {', '.join(PARTS)}")
        chosen |= found
    return [name for name in PARTS if name in chosen]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--size", choices=SIZES, default="quick")
    add("--full", dest="size", action="store_const", const="full", help="the sizes in the manual")
    add("--only", type=part_names, default=USUAL_PARTS, metavar="PART,...", help=", ".join(PARTS))
    add("--wide", type=positive, metavar="ROWS", help="in place of the size's wide rows")
    add("--catalogue", type=positive, metavar="PRODUCTS", help="in place of the size's products")
    add("--repeats", type=positive, help="`scale` goes once whatever this says")
    add("--step-seconds", type=positive, help="how long a rate must be sustained")
    add("--append", action="store_true", help="add to the saved repeats instead of replacing them")
    add("--folder", type=Path, default=DEV / "bench", help="where results and logs are kept")
    add("--render", action="store_true", help="only put the saved results into docs/operate/performance.md")
    return parser.parse_args()


def main() -> None:
    given = arguments()
    size, folder = SIZES[given.size], given.folder.resolve()
    size = replace(size, step_seconds=given.step_seconds or size.step_seconds)
    size = size.with_rows(given.wide, given.catalogue)
    results = Results(folder / size.name, append=given.append)
    if given.render:
        if not page.tables(saved := results.all()):
            sys.exit(f"{results.folder} holds no results. Measure at this size first.")
        page.render(saved, ROOT / "docs/operate/performance.md")
        page.render(saved, ROOT / "benchmarks/README.md", page.DETAILS)
        return
    # So that a frozen Airflow is thawed and stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    failed = []
    with ExitStack() as cleanup:
        scheduler = Scheduler(folder / "airflow", scheduled_jobs(size) | log_jobs(size), cleanup)
        bench = Bench(size, given.repeats or size.repeats, results, scheduler, folder)
        cleanup.callback(bench.shared.close)
        for name in given.only:
            say(f"{name}:")
            bench.part, began = name, time.monotonic()
            try:
                if name not in SHARING_PARTS:
                    bench.shared.close()
                PARTS[name](bench)
            except Exception:
                # The other parts are still worth their time.
                traceback.print_exc()
                failed.append(name)
                bench.shared.close()
            say(f"  ({time.monotonic() - began:.0f} s)")
    print("\n\n".join(page.tables(results.all()).values()))
    if failed:
        sys.exit(f"These parts failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
