"""Faults that the model has shown, each in its fewest steps. The world judges every step."""

from functools import partial

import pytest

from tests.support.memory.engine import REFUSED
from tests.unit.model_based.actors import APPLIER, FAST, SLOW, Crash, Order, Turn
from tests.unit.model_based.lanes_machine import turn_of
from tests.unit.model_based.scheduler import Stride, Until
from tests.unit.model_based.stages import POISON, US
from tests.unit.model_based.world import World

SYNC, REBUILD = Order({"mode": "sync"}), Order({"mode": "rebuild"})


def test_a_sync_that_ends_amid_anothers_deletions_causes_no_reconcile(open_world):
    world = open_world("generations", "3456789")
    world.play([SYNC, SYNC], [Until(1, "verify"), ("45", None), Until(0, "_delete"), Until(1, "end")])
    assert world.run().plan.mode == "sync"


def test_the_follower_does_not_empty_a_target_that_a_run_has_just_shrunk(open_world):
    world = open_world("in_place", "0123456789")
    world.play([Turn(0)])
    world.write("012345", None)
    world.run(allow_shrink=True)
    world.write("6789", None)
    assert "would remove 4 documents, of the 4" in str(world.play([Turn(0)])[0].error)


def test_the_follower_forgets_a_reject_that_a_run_found(open_world):
    world = open_world("export", "123")
    for _ in range(4):
        world.play([Turn(40)])
    world.write("3", POISON)
    world.run()
    world.write("3")
    world.play([Turn(3)])
    assert not world.listed_rejects("eu")


def test_a_range_removes_documents_of_an_earlier_definition(open_world):
    world = open_world("in_place", "012345")
    world.alter("note")
    world.write("012345", None)
    assert "would remove 6 documents" in str(world.run().error)
    world.run(from_key="1", to_key="2")
    assert sorted(world.oracle.written_by("eu")) == ["eu-0", "eu-3", "eu-4", "eu-5"]


@pytest.mark.parametrize(
    ("other", "brink"),
    [(SYNC, "publish"), (REBUILD, "publish"), (Turn(3), "end")],
    ids=["sync", "rebuild", "follower"],
)
def test_what_the_rebuild_of_an_export_writes_over_is_delivered_again(open_world, other, brink):
    world = open_world("export", "1")
    world.play([Turn(3)])
    world.play([REBUILD, other], [Until(0, "send"), ("1", "new"), Until(1, brink), Until(0, "end")])
    world.play([Turn(40) if isinstance(other, Turn) else SYNC])
    assert world.stage.server.rows["1"]["value"] == "new"


def test_a_refused_writer_leaves_a_key_to_the_job_that_delivered_it_meanwhile(open_world):
    world = open_world("mirror", "1234")
    world.run(US)
    world.write("1", REFUSED)
    world.write("2", "new")
    world.play([SYNC, SYNC._replace(job=US)], [Stride(0, 1), ("1", "good", US), Until(1, "end")])
    assert (world.stage.server.rows["1"]["region"], world.stage.server.entries["1"].job) == (US, US)


def test_a_crash_leaves_no_claim_on_a_row_that_is_refused(open_world):
    world = open_world("mirror", "45")
    world.write("1", REFUSED)
    world.run(crash=Crash(0, takes_effect=True, is_retried=True))
    assert sorted(world.stage.server.entries) == ["4", "5"]


def test_a_crash_before_the_ledgers_refresh_leaves_no_reject_standing(open_world):
    world = open_world("generations", "12")
    world.write("1", POISON)
    world.run()
    world.write("1")
    assert not world.run(crash=Crash(0, takes_effect=True, is_retried=True)).error


def test_two_runs_may_be_the_first_with_a_new_shape_of_id(open_world):
    world = open_world("in_place", "45678")
    world.alter("id")
    actors = world.play([Order({}), Order({})], [Stride(0, 0, 2), Stride(1, 8, 2)])
    assert [actor.error for actor in actors] == [None, None]


def test_one_take_over_mends_lost_state_beside_ids_of_an_earlier_shape(open_world):
    world = open_world("in_place", "45678")
    world.write("4", POISON)
    world.alter("id")
    world.run()
    world.recover(damage=0)


def test_a_lane_reads_again_while_a_run_may_close_its_gap(open_followed):
    world = open_followed("generations", "123")
    world.lose_log()
    world.play([Turn(3)])
    world.write("1", "old")
    world.play([turn_of(FAST), Order({})], [Until(0, "send"), ("1", "new"), Until(1, "end")])
    world.settle()
    assert world.stage.readable(world.stage.live())["1"]["value"] == "new"


def test_the_run_that_the_follower_asks_for_closes_a_gap_that_only_it_knows(open_followed):
    world = open_followed("in_place", "123")
    world.edit(1)
    world.play([Turn(3)])
    world.run()
    world.write("1", "new")
    world.play([turn_of(FAST), turn_of(APPLIER)])
    world.stop_follower(is_killed=True)
    assert world.run().plan.mode == "reconcile"
    assert not world.oracle.differences("eu")


def test_a_page_on_its_way_leaves_no_document_of_the_earlier_definition(open_followed):
    world = open_followed("in_place", "123")
    world.edit(1)
    world.play([Turn(3)])
    world.write("1", "new")
    world.play(
        [turn_of(FAST), Order({}), turn_of(APPLIER)], [Until(0, "send"), Until(1, "end"), Until(2, "end")]
    )
    world.settle()
    assert not world.oracle.differences("eu")


@pytest.mark.parametrize("is_hiccup", [False, True], ids=["killed", "hiccup"])
def test_a_reject_that_is_tried_again_does_not_undo_a_later_change(open_followed, is_hiccup):
    world = open_followed("generations", "123")
    world.write("1", POISON)
    world.play([turn_of(FAST), turn_of(SLOW)])
    world.write("1", "old")
    retry = Turn(3, crash=Crash(1, takes_effect=True, is_hiccup=is_hiccup), thread=SLOW)
    passing = [Until(0, "send"), ("1", "new"), Until(1, "end"), Until(2, "end")]
    world.play([retry, turn_of(FAST), turn_of(APPLIER)], passing)
    world.settle()
    assert not world.oracle.differences("eu")


def test_a_stop_does_not_store_a_gap_that_a_run_has_just_closed(open_followed):
    world = open_followed("generations", "123")
    world.lose_log()
    world.play([Turn(3)])
    world.run()
    world.stop_follower()
    assert world.run().plan.mode == "sync"


@pytest.mark.parametrize("thread", [FAST, SLOW])
def test_a_lane_that_opens_late_builds_no_other_definition(open_followed, thread):
    world = open_followed("in_place", "123")
    world.stop_follower()
    world.write("123" if thread == SLOW else "1", "new")
    world.play([turn_of(APPLIER), *[turn_of(FAST)] * (thread == SLOW)])
    world.alter("id")
    world.play([turn_of(thread)])
    assert [document["id"] for document in world.stage.places()["items"].values()] == [1, 2, 3]


def test_a_lane_that_a_run_has_ended_takes_back_its_write_of_a_deleted_row(open_followed):
    world = open_followed("generations", "012345")
    world.lose_log()
    world.play([Turn(8)])
    world.write("1234", "new")
    world.play([turn_of(FAST)])
    others = [Order({}), turn_of(APPLIER), turn_of(FAST), turn_of(APPLIER)]
    passing = [Until(number, "end") for number in range(1, 5)]
    world.play([turn_of(SLOW), *others], [Until(0, "send"), ("1", None), *passing])
    world.settle()
    assert not world.oracle.differences("eu")


def test_a_rollback_to_a_generation_from_when_the_table_was_small_meets_the_guard(open_world):
    world = open_world("generations", "01")
    world.run(mode="rebuild")
    world.write("23456789")
    world.run()
    world.write("123456789", None)
    assert "so it removed none" in str(world.run(mode="rollback").error)


@pytest.mark.parametrize("kind", ["in_place", "mirror"])
def test_a_target_that_has_had_only_a_backfill_is_not_called_fresh(kind):
    with World(kind) as world:
        world.write("123")
        assert not world.run(keys=["1"]).error
        assert world.oracle.differences("eu")


@pytest.mark.parametrize("kind", ["generations", "in_place", "mirror"])
def test_a_run_takes_back_its_write_of_a_deleted_row_before_verify(open_followed, kind):
    world = open_followed(kind, "012345")
    world.write("1", "new")
    schedule = [Until(0, "send"), ("1", None), Until(1, "end"), Until(0, "verify")]
    (run, _) = world.play([Order({"mode": "reconcile"}), Turn(3)], schedule)
    assert run.deleted_by == {"load"}


@pytest.mark.parametrize("after", range(12))
def test_a_backfill_that_is_retried_lowers_the_baseline_once(open_world, after):
    world = open_world("generations", "013")
    world.write("013", None)
    world.run(keys=["0", "1"], crash=Crash(after, True, True, False))
    assert "so it removed none" in str(world.run().error)


def test_an_id_shape_stays_the_jobs_own_while_a_slow_writer_may_use_it(open_followed):
    world = open_followed("in_place", "123")
    world.write("1", "new")
    rebuilds = [Order({"mode": "rebuild"})] * 2
    schedule = [Until(0, "send"), partial(world.alter, "id"), Until(1, "end"), Until(2, "end")]
    world.play([Turn(3), *rebuilds], schedule)
    assert not world.run(mode="reconcile").error
    assert not world.oracle.differences("eu")
