"""A long split asks Solr how many cores it has."""

import os

import pytest

from rowferry.run.loading.window import Window
from tests.support import items
from tests.support.items import SYNCED

pytestmark = [pytest.mark.slow_on_solr, pytest.mark.engines("solr")]


@pytest.mark.parametrize("is_denied", [False, True])
def test_a_load_goes_on_whether_solr_tells_its_cores_or_not(db, ferry, proxy, monkeypatch, is_denied):
    told, of_split = [], Window.of_split
    monkeypatch.setattr(Window, "of_split", lambda *given: told.append(given[-1]) or of_split(*given))
    items.create(db, 20)
    run = ferry.define(SYNCED, {"shards": 2}, page_size=2, splits=1).start()
    proxy.rule = lambda request: (
        (403, b"{}") if is_denied and "info/system" in request.path else request.forward()
    )
    assert run.finish().total.written == 20
    assert told == [None if is_denied else 2 * len(os.sched_getaffinity(0))]
