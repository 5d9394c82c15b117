"""The search for the highest rate of commits that a side keeps up with."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from benchmarks.following.load import Delays, Load, percentile
from benchmarks.results import Measurement, described
from dev.stack.commands import say

# A rate is sustained if 99% of a step's commits show within this.
LIMIT_SECONDS = 2.0
FACTOR = 2
# Between the highest rate that was sustained and the lowest that was not.
CLOSE_ENOUGH = 1.1
# Beside the limit this is short, and the probe leaves the CPU to the others.
LOOK_INTERVAL = 0.1
WRITER_WAS_THE_LIMIT = "the writer was the limit"


def bracket(is_sustained: Callable[[float], bool], first: float) -> tuple[float, float]:
    """The highest rate that was sustained, or 0, and the lowest that was not."""
    low, high, rate = 0.0, math.inf, first
    while high > max(low, 1) * CLOSE_ENOUGH:
        low, high = (rate, high) if is_sustained(rate) else (low, rate)
        rate = low * FACTOR if high == math.inf else math.sqrt(low * high) or max(1, high / FACTOR)
    return low, high


def is_sustained(step: Delays) -> bool:
    return step.kept_rate and step.percentile(99) <= LIMIT_SECONDS


def is_writers_fault(step: Delays) -> bool:
    """Tell whether the writer fell behind, while what it did send showed in time."""
    return not step.kept_rate and percentile(step.since_sent, 99) <= LIMIT_SECONDS


def highest(name: str, load: Load, first: float, seconds: float) -> Measurement:
    """Return the highest rate, with the delays and CPU seconds of its step."""
    load, steps = replace(load, look_interval=LOOK_INTERVAL), dict[float, Delays]()

    def passes(rate: float) -> bool:
        steps[rate] = step = load.during(partial(_unless_far_behind, load, seconds), rate)
        failure = WRITER_WAS_THE_LIMIT if is_writers_fault(step) else "it fell behind"
        verdict = "sustained" if is_sustained(step) else failure
        say(f"    {rate:.0f} a second: {verdict}; {described(step.details())}")
        return is_sustained(step)

    low, high = bracket(passes, first)
    best, note = steps[low or high], WRITER_WAS_THE_LIMIT if is_writers_fault(steps[high]) else ""
    details = best.details() | {"rate": low, "failed_rate": high}
    return Measurement(name, best.commits, [best.seconds], note=note, details=details)


def _unless_far_behind(load: Load, seconds: float, delays: Delays) -> None:
    """A step that has plainly failed ends early, since its backlog must be waited for."""
    end = time.monotonic() + seconds
    load.until(
        lambda: time.monotonic() >= end or delays.longest_wait() > LIMIT_SECONDS * 1.25,
        "the end of a step",
        LOOK_INTERVAL,
    )
