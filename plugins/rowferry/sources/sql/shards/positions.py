"""The stored position of a SQL source.

With shards or remote children it holds one position for each connection, and a digest of what they cover.
Without, the digest is empty and the position is that of the one connection.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypeVar, cast

from xxhash import xxh3_64_hexdigest

from rowferry.model.scopes import Changes, Scope
from rowferry.sources.base import GapError

S = TypeVar("S", bound=Scope)


def position_digest(shards_digest: str, remote: Mapping[str, str]) -> str:
    """Return the digest of a job's shards, and of which child names which connection."""
    return (
        f"{shards_digest}+{xxh3_64_hexdigest(ascii(sorted(remote.items())).encode())}"
        if remote
        else shards_digest
    )


def joint_position(digest: str, by_connection: Mapping[str, Any]) -> Any:
    """Combine the connections' positions into the one that is stored."""
    return {"shards": digest, "at": by_connection} if digest else next(iter(by_connection.values()))


def for_connection(scope: S, digest: str, name: str) -> S:
    """Return the scope with that connection's own position. Raise GapError if it covers other shards."""
    if not isinstance(scope, Changes):
        return scope
    if (stored := scope.after.get("shards", "") if isinstance(scope.after, dict) else "") != digest:
        has_remote = "+" in stored + digest
        raise GapError(f"the {'connections' if has_remote else 'shards'} have changed")
    return cast(S, Changes(scope.after["at"][name])) if digest else scope


def with_later_watermark(position: Any, other: Any) -> Any:
    """Return a position in the log with the other's watermark for timestamps, where that is later."""
    if not (isinstance(position, dict) and isinstance(other, dict)):
        return position
    if "at" in position and position["shards"] == other.get("shards"):
        merged = {name: with_later_watermark(own, other["at"][name]) for name, own in position["at"].items()}
        return position | {"at": merged}
    if "time" in position and "time" in other:
        return position | {"time": max(position["time"], other["time"], key=datetime.fromisoformat)}
    return position
