"""Faults that the model has shown, each in its fewest steps. The world judges every step."""

import pytest

from tests.model.actors import Crash, Order, Turn
from tests.model.scheduler import Stride, Until
from tests.model.stages import POISON, US
from tests.support.memory.engine import REFUSED

SYNC, REBUILD = Order({"mode": "sync"}), Order({"mode": "rebuild"})


def test_a_sync_that_ends_amid_anothers_deletions_causes_no_reconcile(open_world):
    world = open_world("generations", "3456789")
    world.play([SYNC, SYNC], [Until(1, "verify"), ("45", None), Until(0, "_delete"), Until(1, "end")])
    assert world.run().plan.mode == "sync"
