"""The limits at which bulk work backs off."""

from datetime import timedelta
from typing import Any, Literal

from pydantic import field_validator

from rowferry.job.base import Duration, Spec, as_duration

MAX_PAUSE = timedelta(minutes=5)


class ThrottleSpec(Spec):
    max_active_sessions: Literal["auto", False] | int = "auto"
    """How many sessions of other logins may be running a statement. `auto` goes by the server's size, and
    `false` sets no limit."""
    max_replica_lag: Literal[False] | Duration = timedelta(seconds=10)
    """How far the replica that the job reads may be behind, beyond a delay that it has on purpose. `false`
    sets no limit."""
    max_pause: Duration = timedelta(seconds=10)
    """The longest pause between two pages, up to `5m`."""

    @field_validator("max_active_sessions", mode="before")
    @classmethod
    def _is_a_count(cls, given: Any) -> Any:
        if given != "auto" and given is not False and not (type(given) is int and 1 <= given < 2**63):
            raise ValueError("should be 'auto', false, or a whole number of 1 or more.")
        return given

    @field_validator("max_replica_lag", mode="before")
    @classmethod
    def _is_a_lag(cls, given: Any) -> Any:
        if given is not False and (given is None or as_duration(given) < timedelta(seconds=1)):
            raise ValueError("should be false, or a duration of 1s or more.")
        return given

    @field_validator("max_pause")
    @classmethod
    def _is_short(cls, given: timedelta) -> timedelta:
        if not timedelta() < given <= MAX_PAUSE:
            raise ValueError("should be over 0s, and 5m at most. To never pause, write `throttle: false`.")
        return given
