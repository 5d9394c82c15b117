"""The saved measurements of following, as Markdown tables."""

from collections.abc import Iterator

from benchmarks.following.rates import LIMIT_SECONDS
from benchmarks.results import Measurement
from benchmarks.table import ENGINES, Row, Saved, markdown, shown_time

SIDES = {"ours": "Rowferry", "pgsync": "PGSync"}


def table(saved: Saved) -> str:
    delays = ("Commit to searchable", "Commits timed", "Median", "99th percentile", "Longest")
    idle = ("Idle follower", "Its task", "All of Airflow", "MySQL", "Engine", "Writes", "Positions stored")
    return markdown(
        (delays, list(_delays(saved))),
        (("One follower hands over to the next", "Longest wait of a commit"), list(_gaps(saved))),
        (("Beside PGSync, OpenSearch", *SIDES.values()), list(_beside_pgsync(saved))),
        (idle, list(_idle(saved))),
    )


def backlogs(saved: Saved) -> str:
    head = ("Backlog of wide rows", "Ran as", "Time", "Memory", "A rebuild", "Rate, times a rebuild's")
    return markdown((head, list(_backlogs(saved))))


def _delays(saved: Saved) -> Iterator[Row]:
    for engine, label in ENGINES.items():
        if delay := saved.get(f"following.delay.{engine}"):
            facts = delay.details
            yield (
                f"{facts['products']:,.0f} products, {facts['made_rate']:.0f} commits a second, {label}",
                f"{delay.rows:,}",
                *(f"{seconds:.2f} s" for seconds in (delay.median, facts["p99"], facts["longest"])),
            )


def _gaps(saved: Saved) -> Iterator[Row]:
    for engine, label in ENGINES.items():
        if gap := saved.get(f"following.gap.{engine}"):
            yield label, shown_time(gap)


def _beside_pgsync(saved: Saved) -> Iterator[Row]:
    if "following.rate.ours" not in saved:
        return
    for kind in ("light", "steady"):
        ours, theirs = (saved[f"following.{kind}.{side}"] for side in SIDES)
        work = f"Median and 99th percentile at {ours.details['rate']:.0f} commits a second"
        yield work, _delay(ours), _delay(theirs)
    ours, theirs = (saved[f"following.rate.{side}"] for side in SIDES)
    work = f"Highest rate with 99% searchable in {LIMIT_SECONDS:.0f} s"
    yield work, _rate(ours), _rate(theirs)


def _delay(delay: Measurement) -> str:
    figures = f"{delay.median:.2f} s, {delay.details['p99']:.2f} s"
    if unseen := delay.details["unseen"]:
        return f"At least {figures}; {unseen:,.0f} of {delay.rows:,} commits had not shown at the end"
    return figures


def _rate(rate: Measurement) -> str:
    beyond = rate.note or f"it fell behind at {rate.details['failed_rate']:,.0f}"
    return f"{rate.details['rate']:,.0f} a second ({beyond})"


def _backlogs(saved: Saved) -> Iterator[Row]:
    for engine, label in ENGINES.items():
        for share in ("all", "half"):
            if sync := saved.get(f"following.backlog.{share}.{engine}"):
                rebuild = saved[f"following.backlog.rebuild.{engine}"]
                yield (
                    *(f"{sync.rows:,} changed of {rebuild.rows:,}, {label}", sync.note, shown_time(sync)),
                    *(f"{sync.peak_mb:.0f} MB", f"{shown_time(rebuild)}, {rebuild.peak_mb:.0f} MB"),
                    f"{sync.rate / rebuild.rate:.2f}",
                )


def _idle(saved: Saved) -> Iterator[Row]:
    for engine, label in ENGINES.items():
        if idle := saved.get(f"following.idle.{engine}"):
            facts, seconds = idle.details, idle.seconds[-1]
            shares = [facts[f"cpu_{name}"] / seconds for name in ("tasks", "airflow", "mysql", engine)]
            yield (
                f"Share of a core over {seconds:.0f} s, {label}",
                *(f"{share:.1%}" for share in shares),
                *(f"{facts['writes']:.0f}", f"{facts['positions']:.0f}"),
            )
