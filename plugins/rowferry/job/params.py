"""The parameters of one run."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from rowferry.errors import PermanentError
from rowferry.job.base import Spec
from rowferry.job.loader import explain
from rowferry.model.modes import SWITCHES, Mode
from rowferry.model.scopes import AllKeys, Backfill, GivenKey, KeyList, KeyRange, TimeWindow

MAX_KEYS = 100_000
# A time zone must not move a time out of the years 1 to 9999.
_EARLIEST, _LATEST = datetime(1, 1, 3, tzinfo=UTC), datetime(9999, 12, 29, tzinfo=UTC)


def _as_key(given: Any) -> GivenKey:
    parts = given if isinstance(given, list) else [given]
    if not parts or any(type(part) not in (str, int) for part in parts):
        raise ValueError("a key is a text or a whole number, or a list of them for a composite key.")
    return [str(part) for part in parts] if isinstance(given, list) else str(given).strip("\r\n")


def _without_blank_lines(given: Any) -> Any:
    """Drop blank keys, since Airflow's form sends each pasted line as one.

    A key that really is blank is given as a list of one.
    """
    if not isinstance(given, list):
        return given
    keys = [key for key in given if not isinstance(key, str) or key.strip()]
    if given and not keys:
        raise ValueError("it holds only blank lines. Give at least one key, or empty it.")
    return keys


def _as_time(given: datetime) -> datetime:
    return min(max(given if given.tzinfo else given.replace(tzinfo=UTC), _EARLIEST), _LATEST)


def _in_the_form(default: Any, **schema: Any) -> Any:
    """Return a field with the JSON Schema by which Airflow's trigger form shows it."""
    return Field(default, json_schema_extra=schema)


# Given a `type` with "integer" in it, the form sends a rounded number for whatever looks like one.
_KEY = {"anyOf": [{"type": "null"}, {"type": "string"}, {"type": "integer"}], "section": "Backfill"}
_TIME = {"type": ["null", "string"], "format": "date-time", "section": "Backfill"}
_Key = Annotated[GivenKey, BeforeValidator(_as_key)]
_Keys = Annotated[list[_Key], Field(min_length=1, max_length=MAX_KEYS), BeforeValidator(_without_blank_lines)]
_Time = Annotated[datetime, AfterValidator(_as_time)]


class RunParams(Spec):
    mode: Mode = _in_the_form(Mode.AUTO, type="string", enum=[mode.value for mode in Mode])
    """auto picks for you. rebuild fills a new index; sync sends recent changes; reconcile compares all
    rows; audit only reports differences; promote makes a held index live; rollback returns to the index
    before."""
    hold: bool = _in_the_form(False, type="boolean")
    """Rebuild and check a new index, but leave readers on the live one until a run in mode promote."""
    from_key: _Key | None = _in_the_form(None, **_KEY)
    """Backfill from this key, inclusive. Join the parts of a composite key with a colon."""
    to_key: _Key | None = _in_the_form(None, **_KEY)
    """Backfill up to this key, inclusive."""
    keys: _Keys | None = _in_the_form(None, type=["null", "array"], section="Backfill")
    """Write the documents of just these keys again, one key on each line."""
    since: _Time | None = _in_the_form(None, **_TIME)
    """Backfill rows that changed at or after this time (UTC, unless it names a zone)."""
    until: _Time | None = _in_the_form(None, **_TIME)
    """Backfill rows that changed before this time."""
    allow_shrink: bool = _in_the_form(False, type="boolean")
    """Let this run empty the index, or delete more than half of it."""
    take_over: bool = _in_the_form(False, type="boolean")
    """Once, for a rebuild. If the target's name is someone else's, this job takes it, and a rollback returns
    to what was there. In a target that is written in place, it deletes what an earlier loader left under
    this job's ids."""
    source_moved: bool = _in_the_form(False, type="boolean")
    """Once, after you have moved the database, or a failover has lost commits. The run makes the target
    equal to the database that the connection leads to now."""

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if len(self._backfills()) > 1:
            raise ValueError("give only one of from_key/to_key, keys and since/until.")
        if self._backfills() and self.mode in (Mode.REBUILD, *SWITCHES):
            raise ValueError(f"a {self.mode} can't be narrowed. Remove the keys or times, or use mode auto.")
        if self.asks_for_rebuild and (self._backfills() or self.mode not in (Mode.AUTO, Mode.REBUILD)):
            name = "take_over" if self.take_over else "hold"
            raise ValueError(f"{name} goes with a whole rebuild. Remove the mode, and any keys or times.")
        if self.source_moved and (self._backfills() or self.mode is Mode.ROLLBACK):
            raise ValueError("source_moved needs a run of all rows. Remove the mode, and any keys or times.")
        if self.until and self.until.year < 1000:
            raise ValueError("'until' must be in the year 1000 or later.")
        if self.since and self.since.year > 9998:
            raise ValueError("'since' must be in the year 9998 or earlier.")
        if self.since and self.until and self.since >= self.until:
            raise ValueError("'since' must be earlier than 'until'.")
        return self

    @property
    def asks_for_rebuild(self) -> bool:
        return self.mode is Mode.REBUILD or self.take_over or self.hold

    @property
    def scope(self) -> AllKeys | Backfill:
        return next(iter(self._backfills()), AllKeys())

    def _backfills(self) -> list[Backfill]:
        given = (
            KeyRange(self.from_key, self.to_key),
            KeyList(self.keys or []),
            TimeWindow(self.since, self.until),
        )
        return [scope for scope in given if scope not in (KeyRange(), KeyList([]), TimeWindow())]

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "RunParams":
        try:
            # The trigger form sends an untouched field as null or as empty text.
            return cls.model_validate({key: value for key, value in given.items() if value not in (None, "")})
        except ValidationError as error:
            raise PermanentError(f"Wrong run parameters: {explain(error)}") from None
