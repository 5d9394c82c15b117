"""A long listing is read in two halves, which together hold every document once."""

import pytest

from rowferry.targets.search.elasticsearch import documents as elasticsearch
from rowferry.targets.search.solr import documents as solr
from rowferry.util.side_by_side import side_by_side


@pytest.mark.slow_on_solr
def test_both_halves_give_every_id(ferry, db, engine, monkeypatch):
    db.run("CREATE TABLE t (id VARCHAR(30) PRIMARY KEY)")
    db.fill("t", 60, r"""CONCAT('a "]\\ é${x} ', n)""")
    generation, halves = ferry.define("t").run().generation, []

    def counted(sources):
        halves.extend(map(list, sources))
        return side_by_side(list(map(iter, halves)))

    monkeypatch.setattr(solr, "_IDS_IN_A_PAGE", 7)
    monkeypatch.setattr(elasticsearch, "_DEFAULT_WINDOW", 7)
    for module in (solr, elasticsearch):
        monkeypatch.setattr(module, "LONG_LISTING", 20)
        monkeypatch.setattr(module, "side_by_side", counted)
    with ferry.open() as ctx:
        listed = [pair for found in ctx.target.scan_fingerprints(generation) for pair in found.items()]
        ids = [id for (id,) in db.run("SELECT id FROM t")]
        assert sorted(listed) == sorted(ctx.target.fingerprints_of(generation, ids).items())
        assert ctx.target.search_fingerprints(generation, ["none", *ids]) == dict(listed)
    assert len(listed) == 60
    assert [sum(map(len, half)) > 20 for half in halves] == [True, True]
