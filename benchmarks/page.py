"""Puts the saved results into the performance page, with a chart beside it."""

import re
from pathlib import Path

from benchmarks.following.table import table as following_table
from benchmarks.results import BenchmarkError
from benchmarks.table import ENGINES, Saved, table

START, END = "<!-- results: written by `make bench ARGS='--full --render'` -->", "<!-- end of results -->"
FOLLOWING_START = "<!-- following: written by `make bench ARGS='--full --render following'` -->"
FOLLOWING_END = "<!-- end of following -->"
OURS, OTHERS = "#1f6feb", "#9aa4af"
BARS = {
    "reconcile": ("Rowferry, reconcile with nothing changed", OURS),
    "ceiling": ("The ceiling: ready-made bodies", OTHERS),
    "rebuild": ("Rowferry, rebuild", OURS),
    "pgsync": ("PGSync", OTHERS),
    "offset": ("LIMIT/OFFSET loop", OTHERS),
}
CATALOGUE_BARS = {"catalogue": BARS["rebuild"], "per_parent": ("A query per parent per child", OTHERS)}


def render(saved: Saved, page: Path) -> None:
    """A section for which nothing is saved keeps its figures."""
    render_following(saved, page)
    if not table(saved):
        return
    chart = page.with_suffix(".png")
    picture = f"![Rows a second, beside the baselines]({chart.name})\n\n" if _draw(saved, chart) else ""
    _put(picture + table(saved), page, START, END)


def render_following(saved: Saved, page: Path) -> None:
    if figures := following_table(saved):
        _put(figures, page, FOLLOWING_START, FOLLOWING_END)


def _put(figures: str, page: Path, start: str, end: str) -> None:
    parts = re.split(f"{re.escape(start)}.*{re.escape(end)}", page.read_text(), flags=re.DOTALL)
    if len(parts) != 2:
        raise BenchmarkError(f"{page} lacks the lines {start} and {end}.")
    page.write_text(f"{parts[0]}{start}\n\n{figures}\n\n{end}{parts[1]}")


def _draw(saved: Saved, path: Path) -> bool:
    from matplotlib.figure import Figure

    groups = [(f"Wide rows into {label}", engine, BARS) for engine, label in ENGINES.items()]
    groups.append(("The catalogue into Solr", "solr", CATALOGUE_BARS))
    panels = {
        title: bars
        for title, engine, kinds in groups
        if (
            bars := {
                look: saved[name] for kind, look in kinds.items() if (name := f"{kind}.{engine}") in saved
            }
        )
    }
    if not panels:
        return False
    heights = [len(bars) for bars in panels.values()]
    figure = Figure(figsize=(8, 0.8 + 0.42 * sum(heights)), layout="constrained")
    column = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, bars) in zip(column, panels.items(), strict=True):
        rates = [measurement.rows / measurement.median for measurement in bars.values()]
        drawn = axes.barh([label for label, _ in bars], rates, color=[colour for _, colour in bars])
        axes.bar_label(drawn, fmt="{:,.0f}", padding=3)
        axes.set_title(title, loc="left", fontweight="bold", fontsize=10)
        axes.set(xticks=[], xlim=(0, max(rates) * 1.15))
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    column[-1].set_xlabel("Rows a second, Airflow's fixed cost included")
    figure.savefig(path, dpi=110)
    return True
