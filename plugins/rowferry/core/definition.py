"""A job's definition: whatever shapes a document. When it changes, a rebuild is due."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from rowferry.job.model import Job
from rowferry.sources.base import HasCompatibleDefinitions, Source
from rowferry.state.migrations import format_1_parts
from rowferry.targets.base import Target
from rowferry.util.json_text import to_json

MAX_SHOWN_LENGTH = 60
MAX_CHANGES_SHOWN = 8


class Definition:
    def __init__(self, source: Source, job: Job, target: Target) -> None:
        self._source, self._target = source, target
        self._steps = [step.definition() for step in job.transform]
        self._parts: list[Any] = [source.definition(), self._steps, target.definition()]
        # If a release changed this, every index would be rebuilt.
        self.digest = _hashed(self._parts)

    def fits(self, digest: str) -> bool:
        """Whether a stored hash, of any format, is of this definition."""
        return digest == self.digest or digest == self._format_1_digest or digest in self._compatible_digests

    @cached_property
    def described(self) -> dict[str, str]:
        """Each part by its path in the job file, to tell later what has changed."""
        source, steps, target = self._parts
        numbered = {str(number): step for number, step in enumerate(steps, 1)}
        return leaves({"source": source, "transform": numbered, "target": target})

    def changes(self, described: Mapping[str, str]) -> list[str]:
        """Describe each part that differs from an earlier `described`. Empty if that was not stored."""
        now = self.described
        return [
            _change(path, described.get(path), now.get(path))
            for path in {**described, **now}
            if described and described.get(path) != now.get(path)
        ]

    def changes_since(self, described: Mapping[str, str]) -> str:
        """Join the first `changes` into one clause."""
        changes = self.changes(described)
        more = len(changes) - MAX_CHANGES_SHOWN
        return "; ".join(changes[:MAX_CHANGES_SHOWN] + ([f"and {more} more"] if more > 0 else []))

    @cached_property
    def _compatible_digests(self) -> set[str]:
        """The hashes of the same job with one table for shards, or the reverse. They need no rebuild."""
        if not isinstance(self._source, HasCompatibleDefinitions):
            return set()
        return {_hashed([source, *self._parts[1:]]) for source in self._source.compatible_definitions()}

    @cached_property
    def _format_1_digest(self) -> str:
        return _hashed(format_1_parts(self._source, self._steps, self._target))


def _hashed(parts: Any) -> str:
    return xxh3_128_hexdigest(msgspec.json.encode(parts, order="sorted"))


def leaves(sections: dict[str, Any]) -> dict[str, str]:
    """Return each value by its path, as text, or as a hash if that is long."""
    return dict(_leaves(sections, ""))


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _leaves(part, f"{path}.{name}" if path else name)
    elif value is not None:
        text = value if isinstance(value, str) else to_json(value).decode()
        yield path, text if len(text) <= MAX_SHOWN_LENGTH else f"#{xxh3_64_hexdigest(text.encode())}"


def _change(path: str, before: str | None, now: str | None) -> str:
    if before is None or now is None:
        return f"{path} was {'added' if before is None else 'removed'}"
    if before.startswith("#") or now.startswith("#"):
        return f"{path} was edited"
    return f"{path} went from {before} to {now}"
