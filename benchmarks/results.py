"""Measurements, each saved as soon as it is made, so that a run can be done in parts."""

import statistics
from pathlib import Path

import msgspec
from msgspec import Struct, field

from dev.stack.commands import say


class BenchmarkError(Exception):
    """A measurement that must not be believed."""


class Measurement(Struct, omit_defaults=True):
    name: str
    rows: int
    seconds: list[float]
    peak_mb: float = 0.0
    # The job whose documents were delivered, and a digest of what the engine then held.
    job: str = ""
    digest: str = ""
    # The settings that were found best, or how the figure was taken.
    note: str = ""
    # Of the last repeat: CPU seconds by process, and the like.
    details: dict[str, float] = field(default_factory=dict)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def rate(self) -> float:
        return self.rows / self.median


def check_written(work: str, written: int, changed: int) -> None:
    """Allow two writes for a changed row, since the splits of the log and of `updated_at` overlap."""
    if not changed <= written <= 2 * changed:
        raise BenchmarkError(f"{work} wrote {written:,} documents for {changed:,} changed rows.")


def described(details: dict[str, float]) -> str:
    return ", ".join(f"{name} {round(value, 3):g}" for name, value in details.items())


class Results:
    def __init__(self, folder: Path, *, append: bool = False) -> None:
        self.folder = folder
        self._append = append
        self._made_now: set[str] = set()

    def all(self) -> dict[str, Measurement]:
        saved = (
            msgspec.json.decode(p.read_bytes(), type=Measurement) for p in sorted(self.folder.glob("*.json"))
        )
        return {measurement.name: measurement for measurement in saved}

    def add(self, new: Measurement) -> None:
        """Repeats of this run are joined; they replace an earlier run's, unless appending."""
        saved = self.all()
        for other in saved.values():
            if new.digest and other.job == new.job and other.digest not in ("", new.digest):
                raise BenchmarkError(
                    f"{new.name} and {other.name} delivered different documents or mappings. If the job or "
                    f"its data changed in between, delete {self.folder} and measure again."
                )
        times = ", ".join(f"{seconds:.3f}" for seconds in new.seconds)
        details = described(new.details)
        peak = f"{new.peak_mb:.0f} MB" if new.peak_mb else ""
        say("; ".join(filter(None, [f"  {new.name}: {new.rows:,} in {times} s", peak, new.note, details])))
        if (old := saved.get(new.name)) and (self._append or new.name in self._made_now):
            new = msgspec.structs.replace(
                new, seconds=old.seconds + new.seconds, peak_mb=max(old.peak_mb, new.peak_mb)
            )
        self._made_now.add(new.name)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / f"{new.name}.json").write_bytes(msgspec.json.format(msgspec.json.encode(new)))
