"""Puts the saved results into the performance page."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import table
from benchmarks.following import table as following
from benchmarks.results import BenchmarkError
from benchmarks.table import Saved

SECTIONS: dict[str, Callable[[Saved], str]] = {
    "rebuilds": partial(table.pairs, "A rebuild of", table.REBUILDS),
    "reconciles": partial(table.pairs, "A reconcile of", table.RECONCILES),
    "profiles": table.profiles,
    "costs": table.costs,
    "following": following.table,
    "backlogs": following.backlogs,
    "embedding": partial(table.pairs, "Work", table.EMBEDDING),
    "ends": partial(table.pairs, "Work", table.ENDS),
    "deletes": partial(table.pairs, "Work", table.DELETES),
}


def tables(saved: Saved) -> dict[str, str]:
    return {name: text for name, section in SECTIONS.items() if (text := section(saved))}


def render(saved: Saved, page: Path) -> None:
    """A section for which nothing is saved keeps its figures."""
    text = page.read_text()
    for name, figures in tables(saved).items():
        start, end = f"<!-- {name} -->", f"<!-- end of {name} -->"
        parts = re.split(f"{start}.*{end}", text, flags=re.DOTALL)
        if len(parts) != 2:
            raise BenchmarkError(f"{page} lacks the lines {start} and {end}.")
        text = f"{parts[0]}{start}\n\n{figures}\n\n{end}{parts[1]}"
    page.write_text(text)
