"""Faults that the model has shown and that still stand. The model steps around each until it is mended."""

import pytest

from tests.model.actors import Crash, Order
from tests.model.scheduler import Stride
from tests.model.stages import POISON

pytestmark = pytest.mark.xfail(strict=True, raises=AssertionError)


def test_a_crash_before_the_ledgers_refresh_leaves_no_reject_standing(open_world):
    world = open_world("generations", "12")
    world.stage.server.ledger_lags = True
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
