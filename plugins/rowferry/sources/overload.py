"""What a source offers if it can tell that its servers need a rest."""

from typing import Protocol, runtime_checkable

from rowferry.job.throttle import ThrottleSpec


@runtime_checkable
class MayBeOverloaded(Protocol):
    def overload(self, limits: ThrottleSpec) -> str | None:
        """Say, as a clause, which limit a server of the last page is past. Call it only between two pages."""
