"""`make chaos`: each site's lane of runs under one scheduler, then its follower's lane, and a report."""

import argparse
import json
import logging
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from dev import stack
from dev.airflow_api import QUICK_SETTINGS, scheduler
from dev.chaos.databases import DATABASES
from dev.chaos.faults import Kind
from dev.chaos.following import FollowerLane
from dev.chaos.generations import GenerationSite
from dev.chaos.in_place import InPlaceSite
from dev.chaos.inspector import Outcome
from dev.chaos.lane import MAX_REDONE, SPLITS, Lane
from dev.chaos.servers import Server, private_servers
from dev.chaos.site import Site
from dev.chaos.table import TableSite
from dev.paths import DEV
from dev.stack.commands import say

ENGINES = ("opensearch", "solr")


class Setup(NamedTuple):
    target: str
    server: str
    site: Callable[[str, Server, Server, Path], Site]
    source: str = "mysql"


SETUPS = {
    **{engine: Setup("generations", engine, GenerationSite) for engine in ENGINES},
    **{f"{engine}_in_place": Setup("in_place", engine, InPlaceSite) for engine in ENGINES},
    "table": Setup("table", "mysql", TableSite),
    **{name: Setup("generations", "opensearch", GenerationSite, name) for name in ("mariadb", "postgres")},
}
TARGETS = list(dict.fromkeys(setup.target for setup in SETUPS.values()))


def chosen(targets: list[str] | None, engine: str | None, sources: list[str] | None) -> dict[str, Setup]:
    """An engine that is named alone leaves the table out."""
    servers = [engine, *(["mysql"] if targets else [])] if engine else [*ENGINES, "mysql"]
    return {
        label: setup
        for label, setup in SETUPS.items()
        if setup.target in (targets or TARGETS)
        and setup.server in servers
        and setup.source in (sources or DATABASES)
    }


def parts_of(setups: dict[str, Setup], only: str | None) -> dict[str, list[str]]:
    """Return the labels of the setups that play each part. Runs are drilled on MySQL alone."""
    parts = {
        "runs": [label for label, setup in setups.items() if setup.source == "mysql"],
        "follower": list(setups),
    }
    return {part: labels for part, labels in parts.items() if labels and only in (None, part)}


def play_runs(sites: list[Site], home: Path, seed: int, is_short: bool) -> list[Outcome]:
    lanes = [Lane(site, seed, is_short=is_short) for site in sites]
    for lane in lanes:
        lane.write_job()
    with ThreadPoolExecutor() as pool:
        # While Airflow starts.
        alone = pool.map(Lane.play_alone, lanes)
        with scheduler(environment(sites, home)) as airflow:
            list(alone)
            with ThreadPoolExecutor() as players:
                list(players.map(lambda lane: lane.play(airflow), lanes))
    return [lane.outcome for lane in lanes]


def play_following(sites: list[Site], home: Path, seed: int, is_short: bool) -> list[Outcome]:
    pairs = [(site, type(site)(f"second_{site.label}", site.source, site.target, home)) for site in sites]
    lanes = [FollowerLane(*pair, environment(list(pair), home), seed, is_short=is_short) for pair in pairs]
    with ThreadPoolExecutor() as pool:
        list(pool.map(FollowerLane.play, lanes))
    return [lane.outcome for lane in lanes]


PARTS = {"runs": play_runs, "follower": play_following}


def environment(sites: list[Site], home: Path) -> dict[str, str]:
    connections = {id: fields for site in sites for id, fields in site.connections().items()}
    env = stack.airflow_env(home) | QUICK_SETTINGS | {"ROWFERRY_INCLUDE": str(home / "include")}
    env["AIRFLOW__CORE__PARALLELISM"] = str(max(4, SPLITS * len(sites)))
    return env | {f"AIRFLOW_CONN_{id.upper()}": json.dumps(fields) for id, fields in connections.items()}


def print_table(part: str, labels: list[str], outcomes: list[Outcome]) -> None:
    rows = {str(kind): [outcome.faults[kind] for outcome in outcomes] for kind in Kind} | {
        "faults in all": [outcome.faults.total() for outcome in outcomes],
        "runs": [outcome.runs for outcome in outcomes],
        "task retries": [outcome.retries for outcome in outcomes],
        "commands that status named": [outcome.cures for outcome in outcomes],
        "changes by the writer": [outcome.changes for outcome in outcomes],
        "answers to the reader": [outcome.polls for outcome in outcomes],
        "claims of freshness that were checked": [outcome.claims for outcome in outcomes],
        f"most documents redone by a retry (limit {MAX_REDONE})": [one.most_redone for one in outcomes],
    }
    print(f"{part:<48}" + "".join(f"  {label:>10}" for label in labels))
    for label, cells in rows.items():
        if any(cells):
            print(
                f"{label:<48}"
                + "".join(f"  {cell:>{max(10, len(head))}}" for cell, head in zip(cells, labels, strict=True))
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="make chaos", description="See dev/chaos/README.md.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--short", action="store_true", help="one fault of each kind, in one round")
    parser.add_argument("--engine", choices=ENGINES, help="only this engine")
    parser.add_argument("--target", choices=TARGETS, nargs="+", help="only these kinds of target")
    parser.add_argument("--source", choices=DATABASES, nargs="+", help="only these kinds of source")
    parser.add_argument("--only", choices=PARTS, help="only this part")
    parser.add_argument("--home", type=Path, default=DEV / "chaos", help="gets airflow/, with the task logs")
    given = parser.parse_args()
    if not (parts := parts_of(chosen(given.target, given.engine, given.source), given.only)):
        parser.error(
            "MariaDB and PostgreSQL are drilled only with the follower, into OpenSearch's generations."
        )
    setups = {label: SETUPS[label] for labels in parts.values() for label in labels}
    home, began = given.home.resolve() / "airflow", time.monotonic()
    # The runs in this process warn of every retry.
    logging.getLogger("rowferry").setLevel(logging.ERROR)
    shutil.rmtree(home, ignore_errors=True)
    # It makes Airflow's database, where a job that writes in place keeps its state.
    stack.airflow_env(home)
    say(f"Seed {given.seed}. Task logs go to {home / 'logs'}.")

    outcomes: dict[str, list[Outcome]] = {}
    with private_servers({label: (setup.source, setup.server) for label, setup in setups.items()}) as servers:
        sites = {
            label: setups[label].site(label, *pair, home) for label, pair in zip(setups, servers, strict=True)
        }
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda site: site.seed(), sites.values()))
        for part, labels in parts.items():
            outcomes[part] = PARTS[part]([sites[label] for label in labels], home, given.seed, given.short)
            print_table(part, labels, outcomes[part])
    every = [outcome for some in outcomes.values() for outcome in some]
    violations = [violation for outcome in every for violation in outcome.violations]
    if violations:
        sys.exit("\n".join(violations))
    total = sum(outcome.faults.total() for outcome in every)
    print(f"Every check held through {total} faults, in {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    try:
        main()
    except stack.StackError as error:
        sys.exit(str(error))
