"""Which source identities count as the same database."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from rowferry.model.source_identity import Origin, Origins

PRIMARY = Origin(address="a", server="p", machine="m", progress={"p": 100}, replayed=["p"])
OTHER = Origin(address="b", server="o", machine="n")
SUCCESSORS = {
    "a new host name": (replace(PRIMARY, address="b"), True),
    "a restart on another machine": (replace(PRIMARY, machine="n"), True),
    "a copy of the disk": (replace(PRIMARY, address="b", machine="n"), False),
    "a standby": (replace(PRIMARY, address="b", machine="n", is_read_only=True), True),
    "a promoted standby": (replace(PRIMARY, address="b", machine="n", timeline=2), True),
    "an old backup": (replace(PRIMARY, address="b", machine="n", timeline=2, progress={"p": 50}), False),
    "another server": (OTHER, False),
    "another server at the same address": (replace(OTHER, address="a"), False),
    "a replica that names its primary": (replace(OTHER, peers=["p"]), True),
    "a promoted replica": (replace(OTHER, progress={"p": 100, "o": 3}, replayed=["p", "o"]), True),
    "a replica that lags": (replace(OTHER, progress={"p": 90}, replayed=["p"], is_read_only=True), True),
    "a replica that was cut off": (replace(OTHER, progress={"p": 90, "o": 3}, replayed=["p", "o"]), False),
    "a dump with its GTIDs": (replace(OTHER, progress={"p": 100, "o": 3}, replayed=["o"]), False),
    "a read-only dump": (replace(OTHER, progress={"p": 100}, is_read_only=True), False),
}


@pytest.mark.parametrize(("now", "is_same"), SUCCESSORS.values(), ids=SUCCESSORS)
def test_what_counts_as_the_same_database(now, is_same):
    assert now.continues(PRIMARY) is is_same


@pytest.mark.parametrize(
    ("known", "now", "is_behind"),
    [
        ({"progress": {"p": 100}}, {"progress": {"p": 99}}, True),
        ({"progress": {"p": 100}}, {"progress": {"p": 100}, "lag": None}, False),
        ({"progress": {"p": 100}}, {"progress": {"p": 1}, "server": "p", "machine": "m"}, False),
        ({}, {"lag": 59}, False),
        ({}, {"lag": 61}, True),
        ({"lag": 30}, {"lag": 61}, False),
        ({}, {"lag": None}, True),
        ({}, {"lag": None, "server": "p"}, False),
        ({"server": "", "machine": ""}, {"lag": None, "server": ""}, False),
    ],
)
def test_what_is_behind_a_minute_later(known, now, is_behind):
    then = datetime.now(UTC)
    first = replace(Origin(address="a", server="p", machine="m", seen_at=then), **known)
    assert replace(OTHER, seen_at=then + timedelta(minutes=1), **now).is_behind(first) is is_behind


@pytest.mark.parametrize(
    ("now", "variables", "moved"),
    [
        ({"a": 1, "b": 2, "c": 3}, "", []),
        ({"a": 1}, "", []),
        ({"a": 1, "c": 3}, "", []),
        ({"x": 1, "y": 2}, "other", []),
        ({"a": 1, "b": 2, "c": 3}, "other", []),
        ({"a": 1, "b": 3}, "", ["b"]),
        ({"a": 2, "b": 1}, "", ["a", "b"]),
        ({"x": 3, "y": 4}, "", ["x", "y"]),
        ({"a": 1, "y": 4}, "other", ["y"]),
    ],
)
def test_shards_may_come_and_go_but_not_be_exchanged(now, variables, moved):
    def origins(servers, variables=""):
        found = {name: Origin(address=str(server)) for name, server in servers.items()}
        return Origins(by_connection=found, variables=variables)

    assert origins(now, variables).moved_since(origins({"a": 1, "b": 2})) == moved
