"""How many pages a split keeps in flight to a search engine, going by how long its answers take.

Splits share nothing but the clock. One split can't learn much alone, since it always gains by taking more of
a full engine from the others. So all take the same steps at the same time:

1. In the first half of each cycle of the clock, each keeps a little more than its level in flight, and in the
   second half a little less.
2. A full engine then answers more slowly in the first half, in proportion. One with room to spare, or one
   that is only far away, answers as fast in both.
3. At the end of the cycle, each split lowers its level in the first case, and raises it in the second.

No answer is compared with one from an earlier cycle, so heavier documents are not taken for a full engine.
"""

import math
from collections import deque
from itertools import combinations
from statistics import fmean, median

from rowferry.job.model import Job

CYCLE_SECONDS = 10.0
# The factor between the level and the size in either half of a cycle.
SWING = 1.3
# A slope is 1 if an answer's time grows in proportion to the size, and 0 if it stays. The level rests here.
TARGET_SLOPE = 0.55
GAIN = 0.9
# The level may pass its bounds by this factor, so that one odd cycle does not move it off them.
SLACK = 1.5
MAX_SIZE = 4.0
# What all splits of a run keep in flight at least. It fills two cores.
MIN_TOTAL_ON_SOLR = 2.4
_MIN_PAIRS, _MAX_ANSWERS = 3, 60


class Window:
    """A size of 1.5 means two places, each of which rests for a quarter of the time."""

    def __init__(self, usual: float, least: float | None = None, most: float | None = None) -> None:
        """Without bounds, the size is fixed."""
        self._usual, self._least, self._most = usual, least or usual, most or usual
        self._level = usual
        self._cycle: float | None = None
        # For each answer of this cycle, the logarithms of the swing that it met and of its seconds for a row.
        self._answers: deque[tuple[float, float]] = deque(maxlen=_MAX_ANSWERS)
        self._seconds: deque[float] = deque(maxlen=5)
        self._answered_at = -math.inf

    @classmethod
    def of_split(cls, job: Job, splits: int, usual: int) -> "Window":
        # With `embed`, a page's time is mostly the model's.
        if usual == 1 or any(step.embed for step in job.transform):
            return cls(usual)
        # Elasticsearch queues what its cores can't take. Solr works on all at once, which costs it more.
        share = MIN_TOTAL_ON_SOLR / min(max(1, splits), job.parallel_splits)
        return cls(usual, min(share, usual) if job.target.type == "solr" else usual, MAX_SIZE)

    @property
    def max_places(self) -> int:
        return math.ceil(self._most)

    def places(self, now: float) -> int:
        return math.ceil(self._size(now))

    def rest(self, now: float) -> float:
        """Return for how many more seconds the place of the last answer stays empty."""
        share = self.places(now) / self._size(now) - 1
        seconds = min(share * median(self._seconds or [0]), CYCLE_SECONDS)
        # The clock may have been set back.
        return max(0.0, seconds - abs(now - self._answered_at))

    def note(self, began: float, ended: float, rows: int) -> None:
        """Take the times of an answered page, in seconds since the epoch."""
        if not rows or ended <= began or self._least == self._most:
            return
        if (cycle := ended // CYCLE_SECONDS) != self._cycle:
            self._cycle = cycle
            self._adjust()
        swing = fmean(_swing(began + (ended - began) * (part + 0.5) / 8) for part in range(8))
        self._answers.append((swing, math.log((ended - began) / rows)))
        self._seconds.append(ended - began)
        self._answered_at = ended

    def _size(self, now: float) -> float:
        lowest, highest = self._least * SWING, self._most / SWING
        if lowest > highest:
            return self._usual
        # Rounded, or 2.0000001 would take a third place.
        return round(min(max(self._level, lowest), highest) * math.exp(_swing(now)), 2)

    def _adjust(self) -> None:
        # The median of the slopes between pairs ignores the answers that a flush or a merge has held up.
        slopes = [
            (time - other_time) / (swing - other_swing)
            for (swing, time), (other_swing, other_time) in combinations(self._answers, 2)
            if abs(swing - other_swing) > math.log(SWING)
        ]
        if len(slopes) < _MIN_PAIRS:
            return
        self._answers.clear()
        level = self._level * math.exp(GAIN * (TARGET_SLOPE - min(max(median(slopes), 0.0), 1.2)))
        self._level = min(max(level, self._least * SWING / SLACK), self._most / SWING * SLACK)


def _swing(now: float) -> float:
    return math.log(SWING) * (1 if now % CYCLE_SECONDS < CYCLE_SECONDS / 2 else -1)
