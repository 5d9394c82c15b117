"""Finding a baseline's best settings on a sample."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dev.stack.commands import say

Settings = dict[str, Any]

# Trades safety for speed: the log is not synced for each request, and is rarely flushed.
UNSAFE_OPENSEARCH = {"index.translog.durability": "async", "index.translog.flush_threshold_size": "2gb"}


def best(choices: Mapping[str, Sequence[Any]], seconds_with: Callable[[Settings], float]) -> Settings:
    """Starts from each first choice, and varies one setting at a time."""

    def trial(settings: Settings) -> float:
        seconds = seconds_with(settings)
        say(f"    {described(settings)}: {seconds:.2f} s")
        return seconds

    winner = {name: values[0] for name, values in choices.items()}
    fastest = trial(winner)
    for name, values in choices.items():
        for value in values[1:]:
            if (seconds := trial(winner | {name: value})) < fastest:
                winner, fastest = winner | {name: value}, seconds
    return winner


def described(settings: Settings) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())
