"""The search for the highest rate of commits that a side keeps up with."""

import math
import time
from collections.abc import Callable
from functools import partial

from benchmarks.following.load import SEARCH_PAUSE, Delays, Load
from benchmarks.results import Measurement
from dev.stack.commands import say

# A rate is sustained if 99% of a step's commits show within this.
LIMIT_SECONDS = 2.0
FACTOR = 4
# Between the highest rate that was sustained and the lowest that was not.
CLOSE_ENOUGH = 1.2


def bracket(is_sustained: Callable[[float], bool], first: float) -> tuple[float, float]:
    """The highest rate that was sustained, or 0, and the lowest that was not."""
    low, high, rate = 0.0, math.inf, first
    while high > max(low, 1) * CLOSE_ENOUGH:
        low, high = (rate, high) if is_sustained(rate) else (low, rate)
        rate = low * FACTOR if high == math.inf else math.sqrt(low * high) or max(1, high / FACTOR)
    return low, high


def highest(name: str, load: Load, first: float, seconds: float) -> Measurement:
    steps: dict[float, Delays] = {}

    def is_sustained(rate: float) -> bool:
        steps[rate] = step = load.during(partial(_unless_far_behind, seconds), rate)
        made, slowest = step.commits / step.seconds, step.percentile(99)
        say(f"    {rate:.0f} a second: {made:.0f} made, 99% within {slowest:.2f} s")
        return step.kept_rate and slowest <= LIMIT_SECONDS

    low, high = bracket(is_sustained, first)
    note = "the writer was the limit" if steps[high].percentile(99) <= LIMIT_SECONDS else ""
    details = {"rate": low, "failed_rate": high}
    return Measurement(name, steps[low].commits if low else 0, [seconds], note=note, details=details)


def _unless_far_behind(seconds: float, delays: Delays) -> None:
    """A step that has plainly failed ends early, since its backlog must be waited for."""
    end = time.monotonic() + seconds
    while time.monotonic() < end and delays.longest_wait() < LIMIT_SECONDS * 1.25:
        time.sleep(SEARCH_PAUSE)
