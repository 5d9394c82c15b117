"""The base class and the value types of the job file's models.

A field's docstring is its description in the JSON Schema and in the manual. After changing one, run `python
-m dev.key_tables`.
"""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from rowferry.errors import suggest

# Short enough that adding it to a run's time, or subtracting it, can't overflow.
MAX_DURATION = timedelta(days=365_000)

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) *(s|sec|second|m|min|minute|h|hour|d|day|w|week)s?(?<!ms)")


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, data: Any) -> Any:
        if isinstance(data, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise ValueError(f"unknown key '{key}'. {suggest(str(key), known)}")
            # A section whose lines are all commented out is null.
            sections = [name for name, field in cls.model_fields.items() if field.default_factory]
            return {key: value for key, value in data.items() if value is not None or key not in sections}
        return data

    def shape(self, *leave_out: str) -> dict[str, Any]:
        """Return the keys that differ from their defaults, as JSON.

        Definitions hash this, so adding a key with a default rebuilds no index.
        """
        return self.model_dump(mode="json", exclude_defaults=True, exclude=set(leave_out))


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def as_duration(value: Any, longest: timedelta = MAX_DURATION) -> timedelta:
    if not 0 <= (seconds := _seconds(value)) <= longest.total_seconds():
        raise ValueError(f"a duration here is from 0s to {longest.days}d. Write one within that.")
    return timedelta(seconds=seconds)


def _seconds(value: Any) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if match := _DURATION.fullmatch(str(value).strip()):
        return float(match[1]) * _UNITS[match[2][0]]
    raise ValueError(f"{value!r} is no duration. Write seconds, or a number and a unit: 90s, 5m, 2h, 1d.")


Text = Annotated[str, Field(min_length=1)]
Names = Annotated[
    list[Text], BeforeValidator(_as_list, json_schema_input_type=str | list[str]), Field(min_length=1)
]
Duration = Annotated[
    timedelta,
    BeforeValidator(as_duration),
    WithJsonSchema({"type": ["string", "number"]}),
]
ImportPath = Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]
