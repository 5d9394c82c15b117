"""Any mix of changes, tampering, interrupted runs and modes converges on what plain SQL gives."""

import contextlib
import json

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from rowferry.errors import PermanentError
from rowferry.run import checkpoint

AT = "at TIMESTAMP(6) DEFAULT NOW(6) ON UPDATE NOW(6)"
SCHEMA = f"""
CREATE TABLE brand (id INT PRIMARY KEY, name VARCHAR(9), {AT});
CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(9), shown BOOL, brand_id INT, {AT});
CREATE TABLE tag (id INT PRIMARY KEY, item_id INT, name VARCHAR(9), {AT})"""
START = """DELETE FROM brand; DELETE FROM item; DELETE FROM tag;
INSERT INTO brand (id, name) VALUES (1, 'a'), (2, 'b');
INSERT INTO item (id, name, shown, brand_id)
    VALUES (1, 'a', 1, 1), (2, 'b', 1, 1), (4, 'c', 1, 2), (6, 'a', 0, 2);
INSERT INTO tag (id, item_id, name) VALUES (1, 1, 'a'), (2, 1, 'b'), (3, 4, 'c')"""
SOURCE = {
    "table": "item",
    "columns": ["id", "name"],
    "where": "shown",
    "updated_at": "at",
    "children": {
        "brand": {
            "table": "brand",
            "join": {"id": "brand_id"},
            "one": True,
            "value": "name",
            "updated_at": "at",
        },
        "tags": {"table": "tag", "join": {"item_id": "id"}, "value": "name", "updated_at": "at"},
    },
}
DOCUMENTS = """SELECT id, JSON_MERGE_PATCH('{}', JSON_OBJECT('id', id, 'name', name,
    'brand', (SELECT name FROM brand WHERE id = brand_id),
    'tags', CAST(CONCAT('[', COALESCE(
        (SELECT GROUP_CONCAT(JSON_QUOTE(name) ORDER BY id) FROM tag WHERE item_id = item.id), ''
    ), ']') AS JSON)))
    FROM item WHERE shown"""
CHANGED_SINCE = """SELECT id FROM item WHERE at >= %(since)s
    OR brand_id IN (SELECT id FROM brand WHERE at >= %(since)s)
    OR id IN (SELECT item_id FROM tag WHERE at >= %(since)s)"""

keys, brands = st.integers(1, 7), st.integers(1, 3)
names = st.sampled_from(["a", "b", "c", ""])


class StoppedError(Exception):
    pass


class Convergence(RuleBasedStateMachine):
    def __init__(self, db, ferry, engine):
        super().__init__()
        self.db, self.ferry, self.engine = db, ferry, engine

    @initialize()
    def start(self):
        self.db.run(START)
        self.reconcile()

    @rule(id=keys, name=names | st.none(), shown=st.booleans(), brand=brands)
    def write_item(self, id, name, shown, brand):
        self.db.run(
            "REPLACE INTO item (id, name, shown, brand_id) VALUES (%s, %s, %s, %s)", (id, name, shown, brand)
        )

    @rule(id=brands, name=names)
    def write_brand(self, id, name):
        self.db.run("REPLACE INTO brand (id, name) VALUES (%s, %s)", (id, name))

    @rule(id=keys, item=keys, name=names)
    def write_or_move_tag(self, id, item, name):
        self.db.run("REPLACE INTO tag (id, item_id, name) VALUES (%s, %s, %s)", (id, item, name))

    @rule(table=st.sampled_from(["item", "tag", "brand"]), id=keys)
    def delete(self, table, id):
        self.db.run(f"DELETE FROM {table} WHERE id = {id}")

    @rule(old=keys, new=keys)
    def change_key(self, old, new):
        self.db.run(f"UPDATE IGNORE item SET id = {new} WHERE id = {old}")

    @rule(id=keys.map(str) | st.sampled_from(["01", "stray"]), remove=st.booleans())
    def tamper(self, id, remove):
        if remove:
            self.engine.delete(self.ferry.name, id)
        else:
            self.engine.put(self.ferry.name, id, {"name": "forged"})

    @rule()
    def sync(self):
        owed = self.owed_by_a_sync()
        self.run("sync")
        self.assert_right(owed)

    @rule()
    def reconcile(self):
        self.run("reconcile")
        assert self.held() == self.wanted()

    @rule()
    def rebuild(self):
        self.run("rebuild")
        assert self.held() == self.wanted()

    @rule()
    def rollback(self):
        state = self.ferry.live().state
        if state.previous in self.engine.generations(self.ferry.name):
            self.run("rollback")
            assert self.engine.live(self.ferry.name) == state.previous

    @rule()
    def audit(self):
        held, wanted = self.held(), self.wanted()
        differing = {id for id in held | wanted if held.get(id) != wanted.get(id)}
        # The watermark's own second counts as changed.
        excused = self.owed_by_a_sync(whole_second=True)
        with (
            pytest.raises(PermanentError, match="audit found")
            if differing - excused
            else contextlib.nullcontext()
        ):
            assert self.run("audit").total.waiting == len(differing)
        assert self.held() == held

    @rule(low=keys, span=st.integers(0, 3), listed=st.booleans())
    def backfill(self, low, span, listed):
        before, inside = self.held(), [str(id) for id in range(low, low + span + 1)]
        self.run("auto", **({"keys": inside} if listed else {"from_key": low, "to_key": low + span}))
        self.assert_right(inside)
        # "01" is no key's id, but lies in the range by its number.
        untouched = before.keys() - {*inside, "01"}
        assert {id: self.held().get(id) for id in untouched} == {id: before[id] for id in untouched}

    @rule(
        mode=st.sampled_from(["sync", "reconcile", "rebuild"]),
        pages=st.integers(1, 3),
        gone=keys,
        resume=st.booleans(),
    )
    def interrupt(self, mode, pages, gone, resume):
        before = self.ferry.live()
        run = self.ferry.start(mode, lambda _: True, allow_shrink=True)
        countdown = iter(range(pages, -100, -1))

        def interrupt(_):
            if next(countdown) == 1:
                raise StoppedError

        with contextlib.suppress(StoppedError):
            run.load(on_progress=interrupt)
        assert self.ferry.live() == before
        # What it wrote would otherwise show up at some later step.
        with self.ferry.route() as route:
            route.target.refresh(before.name)
        self.delete("item", gone)
        if resume:
            run.finish()

    def teardown(self):
        self.reconcile()

    def run(self, mode, **conf):
        return self.ferry.start(mode, lambda _: True, allow_shrink=True, **conf).finish()

    def owed_by_a_sync(self, whole_second=False):
        since = self.ferry.live().position.source[: 19 if whole_second else 26]
        return {str(id) for (id,) in self.db.run(CHANGED_SINCE, {"since": since})}

    def assert_right(self, ids):
        held, wanted = self.held(), self.wanted()
        assert {id: held.get(id) for id in ids} == {id: wanted.get(id) for id in ids}

    def held(self):
        return self.engine.documents(self.ferry.name)

    def wanted(self):
        return {str(id): self.engine.form(str(id), json.loads(text)) for id, text in self.db.run(DOCUMENTS)}


@pytest.mark.parametrize("scale", [1, pytest.param(8, marks=pytest.mark.slow)])
def test_the_index_converges(db, ferry, engine, monkeypatch, scale):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    db.run(SCHEMA)
    ferry.define(SOURCE, lookback=0, splits=2, page_size=2).run()
    # A Solr generation takes seconds to make.
    examples = scale * (3 if engine.type == "solr" else 8)
    run_state_machine_as_test(
        lambda: Convergence(db, ferry, engine),
        settings=settings(
            max_examples=examples,
            stateful_step_count=25,
            derandomize=True,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
