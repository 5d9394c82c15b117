"""The model has teeth: with a safeguard taken out of the core, it finds the accident."""

import re
from unittest.mock import patch

import pytest
from hypothesis import assume
from hypothesis.stateful import rule
from msgspec.structs import replace

from rowferry.core import mend
from rowferry.core.ownership import Ownership, could_give
from rowferry.follow import slow_lane
from rowferry.follow.overlap import Overlap
from rowferry.follow.queue import Checkpoint, WorkQueue
from rowferry.model.modes import Mode
from rowferry.run import plan, positions, publish, verify
from rowferry.run.planning import mode_choice
from rowferry.state.records import SlowCursor
from rowferry.targets.keyed.side_record import SideRecord
from tests.unit.model_based import oracle, scene, world
from tests.unit.model_based.lanes_machine import LanesMachine
from tests.unit.model_based.machine import Machine, explore

# They test the model, and not the product. `make check` runs them too.
pytestmark = pytest.mark.slow

STALE = "is fresh, but it lacks"


class Planting(Machine):
    """It more often asks for keys under which another loader has written."""

    @rule()
    def ask_for_planted_keys(self):
        self.world.plant(["1", "7"])
        self.world.run(keys=["1", "7"])


def finds(kind, words, machine=Machine):
    """Examples that first show another symptom are passed over."""

    def require(holds, guarantee):
        assume(holds or re.search(words, guarantee))
        oracle.require(holds, guarantee)

    with (
        patch.object(scene, "require", require),
        patch.object(world, "require", require),
        pytest.raises(oracle.BrokenGuaranteeError, match=words),
    ):
        explore(kind, examples=500, machine=machine)


def test_ownership_that_ignores_the_job(monkeypatch):
    def delete(record, ids):
        record._rows.delete(ids)
        record._remove(record._entries.get(ids), but=set())
        return []

    monkeypatch.setattr(SideRecord, "_own", lambda record, ids: record._entries.get(ids))
    monkeypatch.setattr(SideRecord, "delete", delete)
    finds("mirror", "deleted what it did not write: .*, of (eu|us)")


def test_ownership_by_the_shape_of_an_id(monkeypatch):
    def among(ownership, ids):
        ctx = ownership._ctx
        return [id for id in ctx.target.fingerprints_of(ctx.target.name, ids) if could_give(ctx, id)]

    monkeypatch.setattr(Ownership, "among", among)
    finds("in_place", "deleted what it did not write: .*, of loader", Planting)


def test_a_take_over_that_ignores_the_range_of_the_key(monkeypatch):
    monkeypatch.setattr("rowferry.core.ownership.could_give", lambda ctx, id: bool(ctx.ids.decode(id)))
    finds("in_place", "deleted what it did not write: eu--5, of loader")


def test_a_baseline_that_is_not_stored(monkeypatch):
    baseline_of = plan.baseline_of

    def counted_now(ctx, before, read_plan, **options):
        forgetful = before and replace(before, position=None, state=replace(before.state, found=None))
        return baseline_of(ctx, forgetful, read_plan, **options)

    monkeypatch.setattr(plan, "baseline_of", counted_now)
    finds("mirror", "mass loss")


def test_an_audit_that_begins_the_target(monkeypatch):
    def choose(ctx, params, live, read_plan):
        if (chosen := mode_choice.choose(ctx, params, live, read_plan)).mode is Mode.AUDIT and not live:
            ctx.in_place.begin(plan.new_state(ctx, "token", "run", plan.datetime.now(plan.UTC)))
        return chosen

    monkeypatch.setattr(plan, "choose", choose)
    finds("in_place", "an audit changed the target")


def test_a_gap_that_loses_deletions(monkeypatch):
    monkeypatch.setattr("rowferry.run.checks.proof.Proof.prove", lambda proof, *_: None)
    finds("mirror", "the target differs from the source")


def test_a_run_that_stores_no_position_while_rejects_stand(monkeypatch):
    def fail(ctx, planned, verified, run):
        raise publish.RejectsStandError(verify.too_many_rejects(ctx, verified.total))

    monkeypatch.setattr(verify, "publish", fail)
    finds("mirror", "ran where a sync should do")


def test_a_writer_that_does_not_read_again(monkeypatch):
    monkeypatch.setattr(mend, "rereads", lambda ctx, planned: False)
    finds("generations", f"the target differs from the source|{STALE}")


def test_a_slow_lane_that_ignores_the_fast_lanes_notes(monkeypatch):
    monkeypatch.setattr(Overlap, "note", lambda overlap, ids=(), tags=(): None)
    finds("generations", STALE, LanesMachine)


def test_a_run_that_passes_a_running_follower(monkeypatch):
    beside_follower = positions._beside_follower

    def passing(ctx, planned, live, position):
        is_later = live.position and live.position.as_of > position.as_of
        return beside_follower(ctx, planned, live, position) if is_later else position

    monkeypatch.setattr(positions, "_beside_follower", passing)
    finds("generations", STALE, LanesMachine)


def test_a_checkpoint_that_passes_the_slow_lanes_work(monkeypatch):
    checkpoint = WorkQueue.checkpoint

    def passing(queue):
        return checkpoint(queue) if queue.held_reason else Checkpoint(queue.reached.point, None, queue.gap)

    monkeypatch.setattr(WorkQueue, "checkpoint", passing)
    finds("in_place", STALE, LanesMachine)


def test_a_checkpoint_that_passes_held_deletions(monkeypatch):
    checkpoint = WorkQueue.checkpoint

    def passing(queue):
        with patch.object(queue, "_held", None):
            return checkpoint(queue)

    monkeypatch.setattr(WorkQueue, "checkpoint", passing)
    finds("mirror", STALE, LanesMachine)


def test_a_cursor_that_forgets_the_ids_that_wait_for_the_guard(monkeypatch):
    monkeypatch.setattr(slow_lane, "SlowCursor", lambda as_of, until, key, _: SlowCursor(as_of, until, key))
    finds("generations", STALE, LanesMachine)
