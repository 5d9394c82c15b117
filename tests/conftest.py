"""Fixtures. Servers start when first needed and are shared; each test gets its own database and names."""

import gc
import os
import secrets
import sys
from unittest.mock import patch

import pytest

from rowferry import errors
from tests.support import locks
from tests.support.connections import started
from tests.support.database import Database
from tests.support.engines import open_engine
from tests.support.ferry import Ferry
from tests.support.memory.opening import ends_in_memory
from tests.support.memory.reader import MemoryEngine
from tests.support.proxy import FaultProxy
from tests.support.shell import offline, rowferry, searched, without_the_log  # noqa: F401

pytest_plugins = ["tests.support.parallel", "tests.support.reporting"]

ENGINES = ["solr", "opensearch", "elasticsearch"]


def pytest_generate_tests(metafunc):
    """A test that uses `engine` runs on each, unless it is marked `engines("opensearch", ...)`."""
    if "engine" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("engines")
        slow = {"elasticsearch", "solr" if metafunc.definition.get_closest_marker("slow_on_solr") else None}
        if metafunc.definition.get_closest_marker("slow_on_standalone_solr"):
            slow.add("solr-standalone")
        engines = [*(marker.args if marker else ENGINES)]
        if "opensearch" in engines and _is_quick_in_memory(metafunc):
            slow.add("opensearch")
            engines.append("memory")
        chosen = [
            pytest.param(engine, marks=[pytest.mark.slow(reason=f"on {engine}")] if engine in slow else [])
            for engine in engines
        ]
        metafunc.parametrize("engine", chosen, indirect=True)


def _is_quick_in_memory(metafunc):
    marker = metafunc.definition.get_closest_marker
    return marker("quick_in_memory") and not marker("needs_engine") and "proxy" not in metafunc.fixturenames


def _is_slow_in_memory(item):
    engine = item.callspec.params.get("engine") if hasattr(item, "callspec") else None
    return engine == "memory" and item.get_closest_marker("slow")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # A slow test runs on the real engines, and gains nothing from a run in memory.
    items[:] = [item for item in items if not _is_slow_in_memory(item)]
    for item in items:
        if item.get_closest_marker("slow_on_postgres") and "postgres" in item.callspec.id.split("-"):
            item.add_marker(pytest.mark.slow(reason="on postgres"))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the rewritten test modules for the next run, and hide them from the garbage collector."""
    gc.set_threshold(20_000)
    try:
        with patch.object(sys, "dont_write_bytecode", False):
            return (yield)
    finally:
        gc.freeze()


@pytest.fixture(autouse=True)
def _server_locks():
    yield
    locks.release_all()


@pytest.fixture
def name():
    return f"t{secrets.token_hex(5)}"


@pytest.fixture
def db():
    database = Database(os.environ.get("ROWFERRY_TEST_MYSQL", "mysql"))
    yield database
    database.drop()


@pytest.fixture
def engine(request, name):
    if request.param == "memory":
        with ends_in_memory():
            yield MemoryEngine()
        return
    other = os.environ.get(f"ROWFERRY_TEST_{request.param.upper()}")
    opened = open_engine(request.param, other and started(other))
    yield opened
    opened.drop_all(name)


@pytest.fixture
def ferry(name, tmp_path, db, engine):
    return Ferry(name, tmp_path, db.connection, engine.connection, {"type": engine.type, "name": name})


@pytest.fixture
def proxy(ferry, engine):
    """A fault proxy between the ferry and its engine."""
    between = FaultProxy(engine.connection)
    ferry.connections.fields["target"] = between.connection
    yield between
    between.close()


@pytest.fixture
def impatient(monkeypatch):
    """Give up on a failing server after half a second."""
    monkeypatch.setattr(errors, "RETRY_SECONDS", 0.5)
