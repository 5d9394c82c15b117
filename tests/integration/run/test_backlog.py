"""A run that finds many changes does no work twice, and compares little while that saves no write."""

import json

import pytest

from rowferry.core import compare, mend
from tests.support import items
from tests.support.items import SYNCED, in_index, in_source
from tests.support.proxy import during

pytestmark = pytest.mark.engines("opensearch")
SEEN = []


def seen(documents):
    SEEN.extend(document["id"] for document in documents)
    return documents


def counting(documents):
    return [document | {"calls": len(SEEN)} for document in seen(documents)]


@pytest.mark.slow
def test_a_step_that_never_gives_the_same_is_named(db, ferry, caplog):
    items.create(db, 3)
    ferry.define(SYNCED, transform=[{"python": f"{__name__}:counting"}]).run()
    ferry.run(keys=[1, 2, 3])
    assert "The document '1' is different each time" in caplog.text


def test_only_the_rows_that_moved_during_the_write_are_built_again(db, ferry, proxy, engine, name):
    items.create(db, 6)
    ferry.define(SYNCED, transform=[{"unescape": "v"}, {"python": f"{__name__}:seen"}]).run()
    db.run("UPDATE t SET v = '&amp;lt;'")
    # Row 3 becomes what the step made of it, and row 4 goes back and forth.
    changes = ["UPDATE t SET v = '&lt;' WHERE id IN (3, 4)", "UPDATE t SET v = '&amp;lt;' WHERE id = 4"]

    def rule(request):
        if request.is_bulk and changes:
            db.run(changes.pop(0))
        return request.forward()

    proxy.rule = rule
    SEEN.clear()
    ferry.run("sync")
    assert in_index(engine, name) == dict.fromkeys("12456", "&lt;") | {"3": "<"}
    assert [SEEN.count(id) for id in (2, 5, 6)] == [1, 1, 1]


def test_a_change_that_python_takes_for_none_is_built_again(db, ferry, proxy, engine, name):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, j JSON); INSERT INTO t VALUES (1, '1'), (2, '1')")
    ferry.define("t", transform=[{"concat": {"fields": ["j"], "into": "v"}}]).run()
    proxy.rule = during(lambda request: request.is_bulk, lambda: db.run("UPDATE t SET j = 'true'"))
    ferry.run(keys=[1, 2])
    assert in_index(engine, name) == {"1": "true", "2": "true"}


@pytest.mark.parametrize("mode", ["sync", pytest.param("reconcile", marks=pytest.mark.slow)])
def test_samples_are_compared_while_nearly_all_differs(db, ferry, proxy, engine, name, monkeypatch, mode):
    monkeypatch.setattr(mend, "BACKLOG_DOCUMENTS", 40)
    monkeypatch.setattr(compare, "SAMPLE_SIZE", 5)
    monkeypatch.setattr(compare, "SKIPPED_DOCUMENTS", 80)
    items.create(db, 1000)
    ferry.define(SYNCED, page_size=40, splits=1).run()
    db.run("UPDATE t SET v = IF(id <= 600, 'new', v), at = NOW()")
    compared = set()

    def rule(request):
        if "/_mget" in request.path and "_ledger" not in request.path:
            compared.update(map(int, json.loads(request.body)["ids"]))
        return request.forward()

    proxy.rule = rule
    total = ferry.run(mode).total
    assert in_index(engine, name) == in_source(db)
    assert (total.written + total.unchanged, 600 <= total.written <= 720) == (1000, True)
    assert len(compared & set(range(601))) < 200
