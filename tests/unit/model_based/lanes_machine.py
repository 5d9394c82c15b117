"""The state machine that draws what happens to a world whose jobs are followed, thread by thread."""

import sys

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from rowferry.follow.heartbeat import INTERVAL
from tests.unit.model_based.actors import APPLIER, FAST, SLOW, THREADS, Crash, Order, Turn
from tests.unit.model_based.machine import KEYS, jobs, many_keys, orders, retried_crashes, values, writes
from tests.unit.model_based.scheduler import Stride, Until
from tests.unit.model_based.stages import EU, POISON
from tests.unit.model_based.world import World

bulk_writes = st.tuples(many_keys, st.sampled_from(["a", "b", "c", None]), jobs, st.booleans())
any_writes = writes | bulk_writes
faults = st.builds(
    Crash, st.sampled_from([0, 0, 0, 1, 1, 2, 3, 5]), st.booleans(), st.just(False), st.booleans()
)
_MODES = ["auto", "sync", "sync", "sync", "reconcile", "rebuild", "rollback", "promote"]
params = st.sampled_from([*({"mode": mode} for mode in _MODES), {"mode": "sync", "allow_shrink": True}])
runs = orders(params, jobs, st.none() | st.none() | retried_crashes)
deployments = st.sampled_from([[], [], ["rebuild", "rollback"], ["hold"], ["hold", "promote"]])


def turn_of(thread, job=EU, crash=None):
    """An applier's turn comes when its heartbeat is due."""
    return Turn(INTERVAL if thread == APPLIER else 1, job, crash, thread)


turns = st.builds(turn_of, st.sampled_from(THREADS), jobs, st.none() | st.none() | st.none() | faults)
strides = st.builds(
    Stride,
    st.sampled_from(range(6)),
    st.sampled_from([0, 0, 1, 1, 2, 3, 8]),
    st.sampled_from([0, 1, 2, 5, 99]),
)
passers = st.sampled_from(
    [
        *([turn_of(FAST), *more] for more in ([], [turn_of(APPLIER)], [turn_of(SLOW), turn_of(APPLIER)])),
        *([Order({"mode": mode})] for mode in ("sync", "sync", "auto", "rebuild")),
        [turn_of(APPLIER), Order({}), turn_of(APPLIER)],
        [Order({}), turn_of(APPLIER), turn_of(FAST), turn_of(APPLIER)],
    ]
)


class LanesMachine(RuleBasedStateMachine):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        self.world = None

    @initialize(keys=st.sampled_from([KEYS, KEYS, "012345"]))
    def begin(self, keys):
        self.world = world = World(self.kind, max_rejects=1, follow=True)
        world.write(keys)
        for job in world.stage.jobs:
            world.run(job)
            world.play([Turn(0, job)])

    @rule(write=any_writes, some=st.lists(turns, min_size=1, max_size=4))
    def take_turns(self, write, some):
        self.world.write(*write)
        for order in some:
            self.world.play([self._fitted(order)])

    @rule(
        write=any_writes,
        some=st.lists(turns, min_size=3, max_size=5),
        run=st.none() | runs,
        schedule=st.lists(strides | strides | any_writes, min_size=3, max_size=12),
    )
    def interleave(self, write, some, run, schedule):
        self.world.write(*write)
        self.world.play([self._fitted(order) for order in filter(None, [run, *some])], schedule)

    @rule(
        first=st.sampled_from([FAST, FAST, SLOW, SLOW, "sync", "retry"]),
        crash=st.none() | faults,
        value=values,
        others=passers,
        brink=st.sampled_from(["end", "end", "end", "send", "_put", "publish"]),
        has_gap=st.sampled_from([False, False, False, True]),
    )
    def race_for_a_row(self, first, crash, value, others, brink, has_gap):
        """One is about to write a row, which changes. Others pass it, the last of them up to a brink."""
        world = self.world
        if has_gap:
            world.lose_log()
        world.play([Turn(INTERVAL)])
        if first == "retry":
            world.write("1", POISON)
            world.play([turn_of(FAST), turn_of(SLOW)])
        world.write("1234" if first == SLOW else "1", f"at {world.clock.seconds}")
        if first == SLOW:
            world.play([turn_of(FAST)])
        order = (
            Order({"mode": first}) if first == "sync" else Turn(3, EU, crash, FAST if first == FAST else SLOW)
        )
        passing = [Until(number, "end") for number in range(1, len(others))]
        world.play([order, *others], [Until(0, "send"), ("1", value), *passing, Until(len(others), brink)])
        world.play([turn_of(APPLIER)])

    @rule(write=bulk_writes, slow_turns=st.sampled_from([0, 1, 1]), is_killed=st.booleans())
    def restart_amid_bulk(self, write, slow_turns, is_killed):
        self.world.write(*write)
        for thread in (FAST, *[SLOW] * slow_turns, APPLIER):
            self.world.play([self._fitted(turn_of(thread, write[2]))])
        self.world.stop_follower(is_killed=is_killed)
        self.world.play([self._fitted(turn_of(APPLIER, write[2]))])

    @rule(write=st.none() | any_writes, order=runs)
    def run(self, write, order):
        if write:
            self.world.write(*write)
        self.world.play([self._fitted(order)])

    @rule(edition=st.sampled_from([0, 1, 2]), auto_rebuild=st.booleans(), steps=deployments)
    def edit(self, edition, auto_rebuild, steps):
        self.world.edit(edition, auto_rebuild)
        for step in steps if self.world.stage.has_generations else ():
            self.world.run(**{"hold": True} if step == "hold" else {"mode": step})

    @rule(event=st.sampled_from(["gap", "gap", "gap", "note", "note", "id"]))
    def disturb(self, event):
        self.world.lose_log() if event == "gap" else self.world.alter(event)

    @rule()
    def settle(self):
        for job in self.world.stage.jobs:
            self.world.settle(job)

    def teardown(self):
        if self.world:
            with self.world:
                # Hypothesis also tears down an example that has failed, or that it has given up.
                if not sys.exc_info()[1]:
                    self.settle()

    def _fitted(self, order):
        return order if order.job in self.world.stage.jobs else order._replace(job=EU)
