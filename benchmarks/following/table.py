"""The saved measurements of following, as Markdown tables."""

from collections.abc import Iterator, Mapping

from benchmarks.following.beside_pgsync import LIGHT_RATE
from benchmarks.following.load import RATE
from benchmarks.following.rates import LIMIT_SECONDS
from benchmarks.following.servers import SERVERS
from benchmarks.results import Measurement
from benchmarks.table import ENGINES, Pair, Row, Saved, markdown, shown_time

HIGHEST_RATE = f"Highest rate with 99% searchable in {LIMIT_SECONDS:.0f} s"
SIDES = {"ours": "Rowferry", "daemon": "PGSync with triggers and Redis", "wal": "PGSync with `--wal`"}
# What goes on beside the steady load, by the name of its measurement.
MEANWHILE = {
    "delay": "Nothing else",
    "airflow": "Nothing else, under Airflow",
    "during.fan_out": "A fan-out to {documents:,.0f} documents",
    "during.new_column": "A rebuild for a new column",
    "during.bad_row": "A bad row",
    "during.mass_delete": "A refused mass delete ({deletes_held:.0f} of {deletes:.0f} other deletes held)",
}
RATES = {
    "rate": "The catalogue",
    "flat.ours": "One flat table",
    "flat.debezium": "One flat table, Debezium with a bare sink",
}
FIRST_LOADS = [Pair("{rows} products from PostgreSQL", "pgsync.load.ours", "PGSync", "pgsync.load.theirs")]
PHASES = {"start": "starting", "idle": "idle", "busy": f"{RATE} commits a second"}


def delays(saved: Saved) -> str:
    work = f"The catalogue at {RATE} commits a second, during"
    head = (work, "Engine", "Lasted", "Commits timed", "Median", "99th percentile", "Longest")
    return markdown((head, list(_delays(saved))))


def rates(saved: Saved) -> str:
    rows = [
        (work, engine, _rate(rate), f"{rate.peak_mb:.0f} MB" if rate.peak_mb else "")
        for work, engine, rate in _measured(saved, RATES)
    ]
    return markdown(((HIGHEST_RATE, "Engine", "Rate", "Memory"), rows))


def fan_outs(saved: Saved) -> str:
    rows = [
        (
            *(work.format(fan_out.rows), engine, shown_time(fan_out)),
            *(shown_time(rebuild := saved[f"{fan_out.name}.rebuild"]), f"{rebuild.rate / fan_out.rate:.2f}"),
        )
        for work, engine, fan_out in _measured(saved, {"fan_out": "{:,} documents"})
    ]
    return markdown((("A fan-out to", "Engine", "Time", "A rebuild", "Times as long"), rows))


def many_jobs(saved: Saved) -> str:
    head = ("Processes", "Memory", "Streams", "Connections", "Share of a core", "99th percentile")
    return markdown((("Many jobs in one follower", "Engine", *head), list(_many_jobs(saved))))


def servers(saved: Saved) -> str:
    head = ("The catalogue from", f"Median at {RATE} commits a second", "99th percentile", HIGHEST_RATE)
    return markdown(((*head, "Times MySQL's: median, 99th percentile, rate"), list(_servers(saved))))


def beside_pgsync(saved: Saved) -> str:
    head = (f"Median and 99th percentile at {LIGHT_RATE} commits a second", HIGHEST_RATE)
    head_end = ("Rowferry's rate, times this", "Memory", "Wrong documents afterwards")
    return markdown((("Following PostgreSQL", *head, *head_end), list(_beside_pgsync(saved))))


def idle(saved: Saved) -> str:
    head = ("Idle follower", "Its task", "All of Airflow", "MySQL", "Engine", "Writes", "Positions stored")
    return markdown((head, list(_idle(saved))))


def backlogs(saved: Saved) -> str:
    head = ("Backlog of wide rows", "Ran as", "Time", "Memory", "A rebuild", "Rate, times a rebuild's")
    return markdown((head, list(_backlogs(saved))))


def _measured(saved: Saved, works: Mapping[str, str]) -> Iterator[tuple[str, str, Measurement]]:
    """Yield the label of the work and that of the engine with each saved measurement."""
    for name, work in works.items():
        for engine, label in ENGINES.items():
            if measurement := saved.get(f"following.{name}.{engine}"):
                yield work, label, measurement


def _delays(saved: Saved) -> Iterator[Row]:
    for work, engine, delay in _measured(saved, MEANWHILE):
        facts = delay.details
        if delay.note:
            work += f" ({delay.note})"
        if facts.get("vanished"):
            work += ", after which {vanished:.0f} commits were gone for up to {vanished_seconds:.2f} s"
        yield (
            *(work.format(**facts), engine, f"{facts['lasted']:.0f} s", f"{delay.rows:,}"),
            *(f"{seconds:.2f} s" for seconds in (delay.median, facts["p99"], facts["longest"])),
        )


def _many_jobs(saved: Saved) -> Iterator[Row]:
    for phase, engine, cost in _measured(saved, {f"many.{name}": PHASES[name] for name in PHASES}):
        facts = cost.details
        share = (facts["cpu_follower"] + facts["cpu_children"]) / facts["lasted"]
        yield (
            *(
                f"{facts['jobs']:.0f} jobs, {phase}",
                engine,
                f"{facts['processes']:.0f}",
                f"{cost.peak_mb:.0f} MB",
            ),
            *(f"{facts['streams']:.0f}", f"{facts['connections']:.0f}", f"{share:.1%}"),
            f"{facts['p99']:.2f} s" if "p99" in facts else "",
        )


def _servers(saved: Saved) -> Iterator[Row]:
    figures = dict[str, tuple[float, ...]]()
    for name, server in SERVERS.items():
        if (delay := saved.get(f"servers.delay.{name}")) and (rate := saved.get(f"servers.rate.{name}")):
            own = figures[name] = delay.median, delay.details["p99"], rate.details["rate"]
            times = ", ".join(map(_times, own, figures.get("mysql", ())))
            label = server.label + (f" ({delay.note})" if delay.note else "")
            yield label, f"{own[0]:.2f} s", f"{own[1]:.2f} s", _rate(rate), times


def _beside_pgsync(saved: Saved) -> Iterator[Row]:
    if not (ours := saved.get("pgsync.rate.ours")):
        return
    for side, label in SIDES.items():
        if rate := saved.get(f"pgsync.rate.{side}"):
            yield (
                *(label, _delay(saved[f"pgsync.delay.{side}"]), _rate(rate)),
                *(_times(ours.details["rate"], rate.details["rate"]), f"{rate.peak_mb:.0f} MB"),
                f"{rate.details.get('wrong', 0):,.0f}",
            )


def _times(figure: float, other: float) -> str:
    return f"{figure / other:.2f}" if other else ""


def _delay(delay: Measurement) -> str:
    figures = f"{delay.median:.2f} s, {delay.details['p99']:.2f} s"
    if unseen := delay.details["unseen"]:
        return f"At least {figures}; {unseen:,.0f} of {delay.rows:,} commits never showed"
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
