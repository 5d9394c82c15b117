"""Sets of global transaction ids.

A source of MariaDB's is `domain-server`. The servers of a domain share one series of numbers, and a set holds
every number of a source up to its last.
"""

import bisect
import re

_MARIADB_GTID = re.compile(r"(\d+-\d+)-(\d+)")


class GtidSet:
    def __init__(self, text: str = "") -> None:
        # By `uuid` or `uuid:tag`: the bounds of half-open intervals, in order.
        self._bounds: dict[str, list[int]] = {}
        for part in "".join(text.lower().split()).split(","):
            uuid, *items = part.split(":")
            source = uuid
            for item in items:
                if item[:1].isdigit():
                    first, _, last = item.partition("-")
                    self.add(source, int(first), int(last or first))
                else:
                    source = f"{uuid}:{item}"

    @classmethod
    def of_mariadb(cls, text: str) -> "GtidSet":
        """Make a set of all GTIDs in a text such as `0-1-17,0-2-20`."""
        return cls(",".join(f"{source}:1-{last}" for source, last in _MARIADB_GTID.findall(text)))

    def last_in_domain(self, source: str) -> int:
        """Return the highest number in the domain of one of MariaDB's sources, or 0."""
        domain = source.partition("-")[0]
        ends = (bounds[-1] for one, bounds in self._bounds.items() if bounds and one.startswith(f"{domain}-"))
        return max(ends, default=1) - 1

    def add(self, source: str, first: int, last: int) -> None:
        self._set_interval(source, first, last + 1, is_held=True)

    def has(self, source: str, number: int) -> bool:
        return bisect.bisect_right(self._bounds.get(source, ()), number) % 2 == 1

    def __or__(self, other: "GtidSet") -> "GtidSet":
        return self._combined(other, is_held=True)

    def __sub__(self, other: "GtidSet") -> "GtidSet":
        return self._combined(other, is_held=False)

    def __bool__(self) -> bool:
        return any(self._bounds.values())

    def __str__(self) -> str:
        parts = []
        for source, bounds in sorted(self._bounds.items()):
            if bounds:
                spans = [f":{bounds[at]}-{bounds[at + 1] - 1}" for at in range(0, len(bounds), 2)]
                parts.append(source + "".join(spans))
        return ",".join(parts)

    def _combined(self, other: "GtidSet", is_held: bool) -> "GtidSet":
        result = GtidSet()
        result._bounds = {source: list(bounds) for source, bounds in self._bounds.items()}
        for source, bounds in other._bounds.items():
            for start, stop in zip(bounds[::2], bounds[1::2], strict=True):
                result._set_interval(source, start, stop, is_held)
        return result

    def _set_interval(self, source: str, start: int, stop: int, is_held: bool) -> None:
        """Add or remove the half-open interval from `start` to `stop`."""
        bounds = self._bounds.setdefault(source, [])
        low, high = bisect.bisect_left(bounds, start), bisect.bisect_right(bounds, stop)
        # An odd index lies inside an interval. A bound is needed only where inside and outside meet.
        bounds[low:high] = [start] * (low % 2 != is_held) + [stop] * (high % 2 != is_held)
