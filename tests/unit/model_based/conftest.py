from contextlib import ExitStack

import pytest

from tests.unit.model_based.actors import Turn
from tests.unit.model_based.world import World


@pytest.fixture
def open_world():
    """Opens a world of some kind, whose job has delivered a row for each of these keys."""
    with ExitStack() as stack:

        def open_world(kind, keys, **settings):
            world = stack.enter_context(World(kind, **settings))
            world.write(keys)
            assert not world.run().error
            return world

        yield open_world


@pytest.fixture
def open_followed(open_world):
    """Opens such a world whose job has `follow`, and whose follower has caught up."""

    def open_followed(kind, keys):
        world = open_world(kind, keys, follow=True, max_rejects=1)
        world.play([Turn(0)])
        return world

    return open_followed
