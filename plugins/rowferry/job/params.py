"""The parameters of one run."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from rowferry.errors import PermanentError
from rowferry.job.base import Spec
from rowferry.job.loader import explain
from rowferry.modes import GivenKey, Mode, Scope

MOST_KEYS = 100_000


def _as_key(given: Any) -> GivenKey:
    parts = given if isinstance(given, list) else [given]
    if not parts or any(type(part) not in (str, int) for part in parts):
        raise ValueError("a key is a text or a whole number, or a list of them for a composite key.")
    return [str(part) for part in parts] if isinstance(given, list) else str(given)


_Key = Annotated[GivenKey, BeforeValidator(_as_key)]
_Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]


class RunParams(Spec):
    mode: Mode = Mode.AUTO
    """auto picks for you. rebuild fills a new index; sync sends recent changes; reconcile compares all
    rows; audit only reports differences; rollback returns to the index before."""
    from_key: _Key | None = None
    """Backfill from this key, inclusive. Join the parts of a composite key with a colon."""
    to_key: _Key | None = None
    """Backfill up to this key, inclusive."""
    keys: Annotated[list[_Key], Field(min_length=1, max_length=MOST_KEYS)] | None = None
    """Backfill just these keys."""
    since: _Time | None = None
    """Backfill rows that changed at or after this time (UTC, unless it names a zone)."""
    until: _Time | None = None
    """Backfill rows that changed before this time."""
    allow_shrink: bool = False
    """Let this run empty the index, or delete more than half of it."""

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        scope = self.scope
        if sum([scope.is_range, scope.is_window, scope.keys is not None]) > 1:
            raise ValueError("give only one of from_key/to_key, keys and since/until.")
        if scope.is_backfill and self.mode in (Mode.REBUILD, Mode.ROLLBACK):
            raise ValueError(f"a {self.mode} can't be narrowed. Remove the keys or times, or use mode auto.")
        if self.since and self.until and self.since >= self.until:
            raise ValueError("'since' must be earlier than 'until'.")
        return self

    @property
    def scope(self) -> Scope:
        return Scope(
            from_key=self.from_key, to_key=self.to_key, keys=self.keys, since=self.since, until=self.until
        )

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "RunParams":
        try:
            # The trigger form sends an untouched field as null or as empty text.
            return cls.model_validate({key: value for key, value in given.items() if value not in (None, "")})
        except ValidationError as error:
            raise PermanentError(f"Wrong run parameters: {explain(error)}") from None
