"""What only Solr can be left with: nested children without a parent, and a deletion that is not shown."""

import pytest

from rowferry.errors import PermanentError
from rowferry.targets.search.index import SearchIndex
from tests.support import existing
from tests.support.following import Following

KIDS = {"kids": {"table": "c", "join": {"p_id": "id"}, "nested": True, "columns": [{"n": "id"}]}}
NESTING = """<field name="_root_" type="string" stored="false"/><field name="kids.n" type="long"/>
    <field name="_nest_path_" type="path"/><fieldType name="path" class="solr.NestPathField"/>"""


@pytest.fixture(autouse=True)
def rows(db):
    db.run("""CREATE TABLE p (id INT PRIMARY KEY, v TEXT); CREATE TABLE c (id INT PRIMARY KEY, p_id INT);
        INSERT INTO p VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd');
        INSERT INTO c SELECT id + 10, id FROM p""")


def every_id(engine, name):
    found = engine.call("GET", f"/solr/{name}/select", q="*:*", fl="id", rows=100)["response"]["docs"]
    return {document["id"].partition("/")[0] for document in found}


@pytest.mark.engines("solr", "solr-standalone")
def test_children_go_although_their_parent_was_deleted_by_query(db, ferry, engine, name):
    if in_place := engine.service == "solr-standalone":
        existing.create(engine, name, lines=NESTING)
    source = {"table": "p", "columns": ["v"], "binlog": True, "children": KIDS}
    ferry.define(source, {"in_place": in_place}, follow=True).run()

    def delete_parent(id):
        engine.call("POST", f"/solr/{name}/update", {"delete": {"query": f"id:{id}"}}, commit="true")

    delete_parent(1)
    db.run("SET sql_log_bin = 0; DELETE FROM p WHERE id = 1; SET sql_log_bin = 1")
    with pytest.raises(PermanentError, match=r"1 extra \(such as 1\)"):
        ferry.run("audit")
    ferry.run("reconcile")
    assert every_id(engine, name) == {"2", "3", "4"}
    delete_parent(2)
    db.run("DELETE FROM p WHERE id = 2")
    ferry.run("sync")
    assert every_id(engine, name) == {"3", "4"}


@pytest.mark.engines("solr")
def test_a_deletion_is_shown_after_the_follower_died_before_its_commit(db, ferry, engine, name, monkeypatch):
    ferry.define({"table": "p", "binlog": True}, follow=True).run()
    db.run("DELETE FROM p WHERE id = 1")
    deaths = []

    def dying_after_the_deletion(commit):
        def instead(index, generation):
            if not index.owned_among(generation, ["1"]):
                deaths.append(commit)
                raise RuntimeError("killed")
            commit(index, generation)

        return instead

    with monkeypatch.context() as patch:
        for commit in ("soft_commit", "refresh"):
            patch.setattr(SearchIndex, commit, dying_after_the_deletion(getattr(SearchIndex, commit)))
        with Following(ferry) as follower:
            follower.until(lambda: deaths)
    assert "1" in every_id(engine, name)
    with Following(ferry) as follower:
        follower.until(lambda: "1" not in every_id(engine, name))
