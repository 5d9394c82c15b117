"""Replaces `${NAME}` in a job's connections, names and schedule. A variable's value is only ever text."""

import os
import re
from collections.abc import Mapping
from typing import Any

# A default may hold a range of shards, and so braces.
REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-((?:(?!\$\{)[^{}]|\{[^{}]*})*))?}")
NOT_HERE = (
    "a variable can't stand here, only in conn_id, in the target's name, topic, aliases, shards and "
    "replicas, and in schedule. Write the value itself"
)
# Keys whose empty value is the same as none.
_OPTIONAL = {"schedule", "target.aliases", "target.shards", "target.replicas"}
KEYS_WITH_VARIABLES = _OPTIONAL | {
    "schedule.after",
    "source.conn_id",
    "target.conn_id",
    "target.name",
    "target.topic",
}
_CONNECTION_OF_A_CHILD = re.compile(r"source(\.children\.[^.]+)+\.conn_id")
# Keys that name a table or a file, where nobody means a reference as text.
_NAMING = re.compile(
    r"(target|source(\.children\.[^.]+)*)\.(table|sql|changed|name|topic|path|work_dir|schema)"
)


class Variables:
    """Resolves one job's variables. Its errors are ValueErrors that start with the key's dotted path."""

    def __init__(self) -> None:
        # For each key that holds references, the variables' names and the resolved values.
        self.names: dict[str, list[str]] = {}
        self.values: dict[str, list[str]] = {}

    def resolve(self, given: Any, path: str = "") -> Any:
        if isinstance(given, Mapping) and path != "airflow":
            return {key: self.resolve(part, f"{path}.{key}".lstrip(".")) for key, part in given.items()}
        if isinstance(given, list | tuple) and (path in KEYS_WITH_VARIABLES or _NAMING.fullmatch(path)):
            items = [(item, self.resolve(item, path)) for item in given]
            return [value for item, value in items if value is not None or item is None]
        if not (isinstance(given, str) and "${" in given):
            return given
        if path in KEYS_WITH_VARIABLES or _CONNECTION_OF_A_CHILD.fullmatch(path):
            return self._filled(given, path)
        if _NAMING.fullmatch(path) and REFERENCE.search(given):
            raise ValueError(f"{path}: {NOT_HERE}.")
        return given

    def _filled(self, text: str, path: str) -> str | None:
        if "${" in REFERENCE.sub("", text):
            raise ValueError(
                f"{path}: {text!r} has a malformed variable. Write ${{NAME}} or ${{NAME:-default}}, with "
                "letters, digits and '_' in the name, and no variable in the default."
            )
        names = [found[1] for found in REFERENCE.finditer(text)]
        value = REFERENCE.sub(lambda found: _value_of(found[1], found[2], path), text)
        self.names.setdefault(path, []).extend(names)
        self.values.setdefault(path, []).append(value)
        if value.strip():
            return value
        if path in _OPTIONAL:
            return None
        raise ValueError(f"{path}: the environment variable {names[0]} is empty. Give it a value.")


def _value_of(name: str, default: str | None, path: str) -> str:
    value = os.environ.get(name)
    if default is not None:
        return value or default
    if value is None:
        raise ValueError(
            f"{path}: the environment variable {name} is not set. Set it for Airflow's DAG processor and "
            f"workers and for the command line, or give a default: ${{{name}:-value}}."
        )
    return value
