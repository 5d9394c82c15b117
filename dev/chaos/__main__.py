"""`make chaos`: run every engine's lane under one scheduler, and report."""

import argparse
import logging
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dev import stack
from dev.airflow_api import QUICK_SETTINGS, scheduler
from dev.chaos.faults import FULL, SHORT, Kind
from dev.chaos.inspector import Outcome
from dev.chaos.lane import MOST_REDONE, Lane
from dev.chaos.servers import private_servers
from dev.chaos.site import Site
from dev.paths import DEV
from dev.stack.commands import say

ENGINES = ("opensearch", "solr")
ROUNDS = 3


def play(engines: list[str], counts: dict[Kind, int], rounds: int, seed: int, home: Path) -> list[Outcome]:
    include = home / "include"
    with private_servers(engines) as servers, ThreadPoolExecutor() as pool:
        lanes = [Lane(Site(mysql, search, include), counts, rounds, seed) for mysql, search in servers]
        env = stack.airflow_env(home) | QUICK_SETTINGS | {"ROWFERRY_INCLUDE": str(include)}
        for lane in lanes:
            env |= lane.write_job()
        # While Airflow starts.
        alone = pool.map(Lane.play_alone, lanes)
        with scheduler(env) as airflow:
            list(alone)
            with ThreadPoolExecutor() as players:
                list(players.map(lambda lane: lane.play(airflow), lanes))
    return [lane.outcome for lane in lanes]


def print_table(engines: list[str], outcomes: list[Outcome]) -> None:
    rows = {str(kind): [outcome.faults[kind] for outcome in outcomes] for kind in Kind} | {
        "faults in all": [outcome.faults.total() for outcome in outcomes],
        "runs under Airflow": [outcome.runs for outcome in outcomes],
        "task retries": [outcome.retries for outcome in outcomes],
        "commands that status named": [outcome.cures for outcome in outcomes],
        "changes by the writer": [outcome.changes for outcome in outcomes],
        "answers to the reader": [outcome.polls for outcome in outcomes],
        f"most documents redone by a retry (limit {MOST_REDONE})": [one.most_redone for one in outcomes],
    }
    print(" " * 48 + "".join(f"{engine:>12}" for engine in engines))
    for label, cells in rows.items():
        print(f"{label:<48}" + "".join(f"{cell:>12}" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(prog="make chaos", description="See docs/faults.md.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--short", action="store_true", help="one fault of each kind, in one round")
    parser.add_argument("--engine", choices=ENGINES, help="only this engine")
    parser.add_argument("--home", type=Path, default=DEV / "chaos", help="gets airflow/, with the task logs")
    given = parser.parse_args()
    engines = [given.engine] if given.engine else list(ENGINES)
    counts, rounds = (SHORT, 1) if given.short else (FULL, ROUNDS)
    home, began = given.home.resolve() / "airflow", time.monotonic()
    # The runs in this process warn of every retry.
    logging.getLogger("rowferry").setLevel(logging.ERROR)
    shutil.rmtree(home, ignore_errors=True)
    say(f"Seed {given.seed}. Task logs go to {home / 'logs'}.")

    outcomes = play(engines, counts, rounds, given.seed, home)
    print_table(engines, outcomes)
    violations = [violation for outcome in outcomes for violation in outcome.violations]
    violations += [
        f"{engine}: only {outcome.faults[kind]} of {count} times: {kind}"
        for engine, outcome in zip(engines, outcomes, strict=True)
        for kind, count in counts.items()
        if outcome.faults[kind] < count
    ]
    if violations:
        sys.exit("\n".join(violations))
    total = sum(outcome.faults.total() for outcome in outcomes)
    print(f"Every check held through {total} faults, in {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    try:
        main()
    except stack.StackError as error:
        sys.exit(str(error))
