"""Prints results to standard output, and progress, warnings and errors to standard error."""

import logging
import re
from typing import Any

import msgspec
from rich.console import Console

from rowferry.util.json_text import to_lenient_json

# Users' text stays text: nothing in it is markup, and lines are left whole for grep.
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# The core's messages name run parameters as JSON, for Airflow's trigger form.
_PERMISSIONS = re.compile(
    r'\{("mode": "\w+", )?("(take_over|source_moved|hold)": true, )*"(allow_shrink|source_moved)": true}'
)


def printable(text: str) -> str:
    """Escape the control characters, which could steer a terminal."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def say(text: str = "", style: str | None = None) -> None:
    out.print(printable(text), style=style)


def warn(text: str) -> None:
    err.print(printable(f"Warning: {text}"), style="yellow")


def error(problem: Exception | str) -> None:
    err.print(printable(f"Error: {explained(problem)}"), style="red")


def explained(problem: Exception | str) -> str:
    def as_options(found: re.Match[str]) -> str:
        return " ".join(
            f"--{name.replace('_', '-')}" for name in msgspec.json.decode(found[0]) if name != "mode"
        )

    text = _PERMISSIONS.sub(as_options, str(problem))
    return text.replace('{"mode": "rebuild"}', "--mode rebuild").replace('{"hold": true}', "--hold")


def say_json(value: Any) -> None:
    print(printable(msgspec.json.format(to_lenient_json(value), indent=2).decode()))


def excerpts(one: Any, other: Any, length: int) -> list[str]:
    """Format two values, and cut long ones to the part around their first difference."""
    texts = ["(none)" if value is None else to_lenient_json(value).decode() for value in (one, other)]
    first = next((at for at, pair in enumerate(zip(*texts, strict=False)) if len({*pair}) > 1), None)
    first = min(map(len, texts)) if first is None else first
    start = max(0, first - length // 4) if max(map(len, texts)) > length else 0
    end = start + length
    return [f"{'…' * bool(start)}{text[start:end]}{'…' * (len(text) > end)}" for text in texts]


def say_what_is_next(name: str) -> None:
    say(f"Next: `rowferry preview {name}` shows a few documents, and `rowferry run {name}` loads all.")


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            warn(record.getMessage())
        else:
            err.print(printable(record.getMessage()))


def show_log() -> None:
    """Log only warnings, the plan's choices and erasures. The command prints its progress and report."""
    log = logging.getLogger("rowferry")
    log.handlers, log.propagate = [_Log()], False
    log.setLevel(logging.WARNING)
    for name in ("run.plan", "run.planning", "core.erasure"):
        logging.getLogger(f"rowferry.{name}").setLevel(logging.INFO)
    logging.getLogger("rowferry.run.loading.progress").setLevel(logging.ERROR)
