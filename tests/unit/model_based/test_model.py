"""The guarantees hold whatever happens, and in whatever order, on each kind of target."""

import pytest

from tests.support.variants import slow
from tests.unit.model_based.lanes_machine import LanesMachine
from tests.unit.model_based.machine import explore
from tests.unit.model_based.stages import STAGES


@pytest.mark.parametrize("examples", [20, slow(100)])
@pytest.mark.parametrize("kind", STAGES)
def test_the_guarantees_hold(kind, examples):
    explore(kind, examples)


@pytest.mark.parametrize("examples", [14, slow(100)])
@pytest.mark.parametrize("kind", STAGES)
def test_the_guarantees_hold_between_the_followers_threads(kind, examples):
    explore(kind, examples, machine=LanesMachine)
