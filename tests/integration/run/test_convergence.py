"""Any mix of changes, damage, DDL, and interrupted or overlapping runs converges on what plain SQL gives."""

import contextlib
import json
import random
from dataclasses import dataclass
from functools import partial

import pytest

from rowferry.errors import PermanentError
from rowferry.run.loading import checkpoint
from tests.support.ferry import SteppedRun
from tests.support.variants import slow

AT = "at TIMESTAMP(6) DEFAULT NOW(6) ON UPDATE NOW(6)"
SCHEMA = f"""
CREATE TABLE brand (id INT PRIMARY KEY, name VARCHAR(9), {AT});
CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(9), shown BOOL, brand_id INT, {AT});
CREATE TABLE tag (id INT PRIMARY KEY, item_id INT, name VARCHAR(9), {AT})"""
START = """INSERT INTO brand (id, name) VALUES (1, 'a'), (2, 'b');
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

MODES = ["sync", "reconcile", "rebuild", "keys", "range"]
keys, brands, names, either = range(1, 8), range(1, 4), ["a", "b", "c", ""], [False, True]
RULES = []


def rule(weight=1, **choices):
    """A step of the model, with the values that each of its arguments may take."""

    def add(step):
        RULES.extend([(step, choices)] * weight)
        return step

    return add


class StoppedError(Exception):
    pass


@dataclass
class UnderWay:
    """A run that is stepped task by task, and the ids that it must have made right when it succeeds."""

    run: SteppedRun
    tasks: list
    owed: set
    upheavals: int


class Convergence:
    def __init__(self, db, ferry, engine):
        self.db, self.ferry, self.engine = db, ferry, engine
        self.under_way = []
        # Counts the changes of the definition, and of what is live, that rightly fail a run under way.
        self.upheavals = 0
        self.has_log, self.tampered = ferry.job["source"]["binlog"], set()

    @rule(id=keys, name=[*names, None], shown=either, brand=brands)
    def write_item(self, id, name, shown, brand):
        self.change(
            "REPLACE INTO item (id, name, shown, brand_id) VALUES (%s, %s, %s, %s)", (id, name, shown, brand)
        )

    @rule(id=keys, name=names)
    def write_item_unnoticed(self, id, name):
        self.change("UPDATE item SET name = %s, at = at WHERE id = %s", (name, id))

    @rule(id=brands, name=names)
    def write_brand(self, id, name):
        self.change("REPLACE INTO brand (id, name) VALUES (%s, %s)", (id, name))

    @rule(id=keys, item=keys, name=names)
    def write_or_move_tag(self, id, item, name):
        self.change("REPLACE INTO tag (id, item_id, name) VALUES (%s, %s, %s)", (id, item, name))

    @rule(table=["item", "tag", "brand"], id=keys)
    def delete(self, table, id):
        self.change(f"DELETE FROM {table} WHERE id = {id}")

    @rule(old=keys, new=keys)
    def change_key(self, old, new):
        self.change(f"UPDATE IGNORE item SET id = {new} WHERE id = {old}")

    @rule(type=["INT", "BIGINT", "VARCHAR(9)"])
    def retype_a_join_column(self, type):
        self.db.run(f"ALTER TABLE tag MODIFY item_id {type}")

    @rule()
    def swap_in_a_copy(self):
        self.db.run("CREATE TABLE copy LIKE item; INSERT INTO copy SELECT * FROM item")
        self.db.run("RENAME TABLE item TO old, copy TO item; DROP TABLE old")

    @rule()
    def change_the_definition(self):
        self.ferry.job["source"] |= {"where": self.ferry.job["source"]["where"] + " AND 1"}
        self.upheavals += 1
        assert self.run("auto").mode == "rebuild"
        assert self.held() == self.wanted()

    @rule(id=[*map(str, keys), "01", "stray"], remove=either)
    def tamper(self, id, remove):
        if remove:
            self.engine.delete(self.ferry.name, id)
        else:
            self.engine.put(self.ferry.name, id, {"name": "forged"})
        self.forgive({id})
        self.tampered.add(id)

    @rule(damage=["alias", "live", "state", "position", "read-only"])
    def damage_the_engine(self, damage):
        live = self.ferry.live().name
        {
            "alias": partial(self.engine.unalias, self.ferry.name),
            "live": partial(self.engine.drop, live),
            "state": partial(self.engine.overwrite_note, live, "rowferry", None),
            "position": partial(self.engine.overwrite_note, live, "rowferry_position", None),
            "read-only": partial(self.engine.block, live, "write"),
        }[damage]()
        assert self.ferry.status().problems or (
            damage == "live" and not self.engine.generations(self.ferry.name)
        )
        self.run("rebuild" if damage == "read-only" else "auto")
        assert (self.held(), self.ferry.status().problems) == (self.wanted(), [])

    @rule(3, mode=MODES, low=keys)
    def begin_a_run(self, mode, low):
        if len(self.under_way) == 3:
            self.go_on(low, 3)
        inside = [str(id) for id in range(low, low + 3)]
        conf = {"keys": {"keys": inside}, "range": {"from_key": low, "to_key": low + 2}}.get(mode)
        owed = (
            self.owed_by_a_sync() if mode == "sync" else set(inside) if conf else set(map(str, range(1, 8)))
        )
        run = self.begin("auto" if conf else mode, **(conf or {}))
        loads = [partial(run.load, number) for number in range(len(run.splits))]
        self.under_way.append(UnderWay(run, [*loads, run.verify, run.publish], owed, self.upheavals))

    @rule(4, which=range(0, 3), tasks=range(1, 4))
    def go_on(self, which, tasks):
        if not self.under_way:
            self.begin_a_run(MODES[which + tasks - 1], 2 * tasks)
        one = self.under_way[which % len(self.under_way)]
        try:
            for _ in range(min(tasks, len(one.tasks))):
                one.tasks.pop(0)()
        except PermanentError as error:
            # Only a change of the definition may fail a run.
            assert one.upheavals < self.upheavals and "changed during this run" in str(error)
            one.tasks, one.owed = [], set()
        if not one.tasks:
            self.under_way.remove(one)
            self.assert_right(one.owed)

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
        with self.ferry.open() as ctx:
            previous = state.previous and ctx.target.find(state.previous)
        if previous and previous.state.definition == state.definition:
            self.run("rollback")
            assert self.engine.live(self.ferry.name) == state.previous
            # It takes back what a rebuild delivered. Other runs must deliver theirs again.
            for one in self.under_way:
                if one.run.plan.mode == "rebuild":
                    one.owed = set()

    @rule()
    def audit(self):
        if self.has_log:
            self.sync()
        held, wanted = self.held(), self.wanted()
        differing = {id for id in held | wanted if held.get(id) != wanted.get(id)}
        # The watermark's own second counts as changed.
        excused = set() if self.has_log else self.owed_by_a_sync(whole_second=True)
        with (
            pytest.raises(PermanentError, match="audit found")
            if differing - excused
            else contextlib.nullcontext()
        ):
            assert self.run("audit").total.waiting == len(differing)
        assert self.held() == held

    @rule(low=keys, span=range(0, 4), listed=either)
    def backfill(self, low, span, listed):
        before, inside = self.held(), [str(id) for id in range(low, low + span + 1)]
        self.run("auto", **({"keys": inside} if listed else {"from_key": low, "to_key": low + span}))
        self.assert_right(inside)
        # "01" is no key's id, but lies in the range by its number.
        untouched = before.keys() - {*inside, "01"}
        assert {id: self.held().get(id) for id in untouched} == {id: before[id] for id in untouched}

    @rule(
        mode=["sync", "reconcile", "rebuild"],
        pages=range(1, 4),
        gone=keys,
        resume=either,
    )
    def interrupt(self, mode, pages, gone, resume):
        before = self.ferry.live()
        run = self.begin(mode)
        countdown = iter(range(pages, -100, -1))

        def interrupt(_):
            if next(countdown) == 1:
                raise StoppedError

        with contextlib.suppress(StoppedError):
            run.load(on_progress=interrupt)
        assert self.ferry.live() == before
        self.delete("item", gone)
        if resume:
            run.finish()

    def finish(self):
        while self.under_way:
            self.go_on(0, 3)
        self.reconcile()

    def begin(self, mode, **conf):
        def has_ended(run_id):
            return all(one.run.run.id != run_id for one in self.under_way)

        return self.ferry.start(mode, has_ended, allow_shrink=True, **conf)

    def run(self, mode, **conf):
        return self.begin(mode, **conf).finish()

    def change(self, statement, values=None):
        before = self.wanted()
        self.db.run(statement, values)
        after = self.wanted()
        self.forgive({id for id in before | after if before.get(id) != after.get(id)})

    def forgive(self, ids):
        """No run owes what changes after it has begun."""
        for one in self.under_way:
            one.owed -= ids

    def owed_by_a_sync(self, whole_second=False):
        if self.has_log:
            return set(map(str, keys)) - self.tampered
        position = self.ferry.live().position
        if not (position and position.source):
            return set()
        since = position.source[: 19 if whole_second else 26]
        return {str(id) for (id,) in self.db.run(CHANGED_SINCE, {"since": since})}

    def assert_right(self, ids):
        held, wanted = self.held(), self.wanted()
        assert {id: held.get(id) for id in ids} == {id: wanted.get(id) for id in ids}

    def held(self):
        # What an unfinished run wrote would otherwise show up at some later step.
        with self.ferry.open() as ctx:
            ctx.target.refresh(self.ferry.name)
        return self.engine.documents(self.ferry.name)

    def wanted(self):
        return {str(id): self.engine.form(str(id), json.loads(text)) for id, text in self.db.run(DOCUMENTS)}


SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 3))]


@pytest.mark.slow_on_solr
@pytest.mark.parametrize("binlog", [slow(False), True], ids=["clocks", "log"])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_index_converges(db, ferry, engine, monkeypatch, caplog, seed, binlog):
    caplog.set_level("ERROR")
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    db.run(f"{SCHEMA}; {START}")
    ferry.define(SOURCE | {"binlog": binlog}, lookback=0, splits=2, page_size=2).run()
    model, chance = Convergence(db, ferry, engine), random.Random(seed * 2 + binlog)
    for step, choices in chance.choices(RULES, k=40):
        chosen = {name: chance.choice(values) for name, values in choices.items()}
        print(step.__name__, chosen)
        step(model, **chosen)
    model.finish()
