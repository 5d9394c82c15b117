"""How many pages a split keeps in flight to a search engine, going by how long its answers take.

Splits share nothing but the clock. One split can't learn much alone, since it always gains by taking more of
a full engine from the others. So all take the same steps at the same time:

1. Each has a size from a ladder of sizes. In the second half of each cycle of the clock, it tries the next.
2. A full engine then answers more slowly, in proportion. One with room to spare, or one that is only far
   away, answers as fast as before.
3. At the end of the cycle, each split goes a step down in the first case, and a step up in the second.

No answer is compared with one from before the last decision, so heavier rows are not taken for a full engine.
"""

import math
from collections import deque
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean, median, pstdev

from rowferry.job.model import Job

CYCLE_SECONDS = 10.0
LADDER = (0.6, 0.9, 1.35, 2.0, 3.0, 4.0)
# A slope is 1 if an answer's time grows in proportion to the size, and 0 if it stays as it is.
FULL_SLOPE, FREE_SLOPE = 0.85, 0.6
# A smaller size needs a steeper slope. All splits see the same one, so this draws their sizes together.
FAIRNESS = 0.5
# By so many standard errors a slope must differ from that of the other case.
CONFIDENCE = 2.0
# Quicker answers show a short queue at most, so trying less than the usual size is not worth the risk.
QUEUE_SECONDS = 1.25
# So many requests in flight fill one of Solr's cores. The splits of a run together fill two at least.
PAGES_FOR_A_CORE, MIN_CORES = 1.2, 2
_MIN_PAIRS, _MAX_ANSWERS = 6, 60
# A few answers may agree by chance.
_MIN_DEVIATION = 0.1


class Window:
    """A size of 1.5 means two places, each of which rests for a quarter of the time."""

    def __init__(self, usual: float, ladder: Sequence[float] = (), first: float | None = None) -> None:
        """It starts at `first` or else at `usual`, which are on the ladder. Without one it stays there."""
        self._ladder = ladder or (usual, usual)
        self._usual = usual
        self._step = self._ladder.index(first or usual)
        self._cycle: float | None = None
        # For each answer, the share of its time that lay in a second half, and the log of its time for a row.
        self._answers: deque[tuple[float, float]] = deque(maxlen=_MAX_ANSWERS)
        self._seconds: deque[float] = deque(maxlen=5)
        self._answered_at = -math.inf

    @classmethod
    def of_split(cls, job: Job, splits: int, usual: int, cores: int | None = None) -> "Window":
        """It starts below `usual` if less fills the engine's `cores`."""
        # With `embed`, a page's time is mostly the model's.
        if usual not in LADDER or any(step.embed for step in job.transform):
            return cls(usual)
        # Elasticsearch queues what its cores can't take. Solr takes all at once, each with a share of
        # its buffer, and so writes smaller segments.
        share = PAGES_FOR_A_CORE / min(max(1, splits), job.parallel_splits)
        least = min(share * MIN_CORES, usual) if job.target.type == "solr" else usual
        ladder = [size for size in LADDER if size >= least]
        return cls(
            usual, ladder, next(size for size in ladder if size >= min(share * (cores or math.inf), usual))
        )

    @property
    def max_places(self) -> int:
        return math.ceil(self._ladder[-1])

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
        if not rows or ended <= began or self._ladder[0] == self._ladder[-1]:
            return
        if (cycle := ended // CYCLE_SECONDS) != self._cycle:
            self._cycle = cycle
            self._decide()
        share = fmean(_is_second_half(began + (ended - began) * (part + 0.5) / 8) for part in range(8))
        self._answers.append((share, math.log((ended - began) / rows)))
        self._seconds.append(ended - began)
        self._answered_at = ended

    def _size(self, now: float) -> float:
        return self._ladder[self._step + _is_second_half(now)]

    def _decide(self) -> None:
        """Take a step if the answers leave no doubt. Otherwise the next cycle's are added to them."""
        size, larger = self._ladder[self._step : self._step + 2]
        if not (fitted := _fit(self._answers)):
            return
        slope, error = (each / math.log(larger / size) for each in fitted)
        slope -= FAIRNESS * math.log(self._usual / size)
        if slope > FULL_SLOPE and slope - CONFIDENCE * error > 0:
            if self._step and (size != self._usual or median(self._seconds) > QUEUE_SECONDS):
                self._step -= 1
            self._answers.clear()
        elif slope < FREE_SLOPE and slope + CONFIDENCE * error < 1:
            if larger < self._ladder[-1]:
                self._step += 1
            self._answers.clear()


def _fit(points: Sequence[tuple[float, float]]) -> tuple[float, float] | None:
    """Return the slope of a line through the points and its standard error, or None if they are too few.

    Medians (Theil and Sen's estimator) ignore the answers that a flush or a merge has held up.
    """
    slopes = [
        (y - other_y) / (x - other_x)
        for (x, y), (other_x, other_y) in combinations(points, 2)
        if abs(x - other_x) > 0.4
    ]
    if len(slopes) < _MIN_PAIRS:
        return None
    slope = median(slopes)
    middle = median(y - slope * x for x, y in points)
    deviation = max(_MIN_DEVIATION, 1.5 * median(abs(y - slope * x - middle) for x, y in points))
    return slope, deviation / (pstdev(x for x, _ in points) * math.sqrt(len(points)))


def _is_second_half(now: float) -> bool:
    return now % CYCLE_SECONDS >= CYCLE_SECONDS / 2
