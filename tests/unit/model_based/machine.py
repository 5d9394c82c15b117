"""The state machine that draws what happens to a world."""

import os
from functools import partial

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.support.memory.engine import REFUSED
from tests.unit.model_based.actors import Crash, Order, Turn
from tests.unit.model_based.scheduler import Stride, Until
from tests.unit.model_based.stages import EU, POISON, US
from tests.unit.model_based.world import World

# Set it to search further, with new examples each time.
EXAMPLES = int(os.environ.get("ROWFERRY_MODEL_EXAMPLES", "0"))
STEPS = 20

orders, whole_turns = (
    partial(st.builds, Order, as_built=st.none()),
    partial(st.builds, Turn, thread=st.none()),
)

# A row has the key "x" only once the key is a text.
KEYS = "0123456789x"
few_keys = st.sampled_from([*KEYS, "01", "12", "45", "89"])
many_keys = st.sampled_from(["0123", "45678", "012345", "3456789", KEYS])
values = st.sampled_from(["a", "b", "c", None, None, POISON, REFUSED])
jobs = st.sampled_from([EU, EU, EU, US])
writes = st.tuples(few_keys, values, jobs)
mass_writes = st.tuples(many_keys, st.sampled_from([None, None, "a", "b"]), jobs)
# Ids that the job could give; that it could only with a text for a key; and that are not of its type's range.
others_keys = st.lists(st.sampled_from(["1", "7", "20", "21", "22", "page", "-5"]), max_size=5)

_MODES = [
    "auto",
    "auto",
    "auto",
    "sync",
    "sync",
    "rebuild",
    "rebuild",
    "reconcile",
    "audit",
    "rollback",
    "promote",
]
params = st.sampled_from(
    [
        {"hold": True},
        *({"mode": mode} for mode in _MODES),
        *({"mode": mode, "allow_shrink": True} for mode in ("auto", "rebuild")),
        {"take_over": True},
        {"take_over": True, "allow_shrink": True},
        {"keys": ["0", "1", "7"]},
        {"from_key": "1", "to_key": "5"},
    ]
)
seconds = st.sampled_from([0, 3, 40])
crashes = st.builds(Crash, st.sampled_from(range(12)), st.booleans(), st.booleans(), st.just(False))
retried_crashes = crashes.map(lambda crash: crash._replace(is_retried=True))
conflicting_jobs = orders(params, jobs, st.none() | st.none() | retried_crashes)
_WRITING = [{"mode": mode} for mode in ("sync", "sync", "rebuild", "rebuild", "reconcile")]
writers = orders(st.sampled_from([*_WRITING, {"keys": [*"0129"]}]), st.just(EU), st.none() | retried_crashes)
strides = st.builds(
    Stride,
    st.sampled_from([0, 1]),
    st.sampled_from([0, 0, 1, 1, 2, 3, 5, 8, 13]),
    st.sampled_from([0, 2, 5, 9, 99]),
)
races = st.tuples(
    writers,
    writers | whole_turns(seconds, st.just(EU), st.none()),
    st.sampled_from(["send", "send", "send", "verify", "publish"]),
    values,
    st.sampled_from(["publish", "publish", "end", "end", "verify", "send", "set_meta", "write"]),
    st.sampled_from([[], [], [], ["d"], [None]]),
)
schedules = st.lists(st.tuples(strides, st.none() | writes), min_size=2, max_size=8).map(
    lambda pairs: [item for pair in pairs for item in pair if item]
)


class Machine(RuleBasedStateMachine):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        self.world = None

    @initialize(
        max_rejects=st.sampled_from([0, 1]),
        follow=st.booleans(),
        keys=many_keys,
        others=st.just([]) | others_keys,
        has_run=st.sampled_from([True, False]),
    )
    def begin(self, max_rejects, follow, keys, others, has_run):
        self.world = world = World(self.kind, max_rejects, follow)
        world.write(keys)
        world.plant(others)
        if has_run:
            world.run(take_over=bool(others) and world.stage.has_generations)

    @rule(write=writes | mass_writes)
    def write(self, write):
        self.world.write(*write)

    @rule(event=st.sampled_from(["gap", "gap", "id", "note", "tag"]), write=st.none() | writes)
    def disturb(self, event, write):
        if write:
            self.world.write(*write)
        if event == "gap":
            self.world.lose_log()
        else:
            self.world.alter(event)

    @rule(keys=others_keys)
    def plant(self, keys):
        if not self.world.stage.has_generations:
            self.world.plant(keys)

    @rule(write=st.none() | writes | mass_writes, order=orders(params, jobs, st.none()))
    def run(self, write, order):
        self._play(write, order)

    @rule(changes=st.lists(writes | mass_writes, min_size=1, max_size=3), job=jobs)
    def run_on_schedule(self, changes, job):
        for write in changes:
            self._play(write, Order({}, job))

    @rule(gone=many_keys, new=many_keys, order=orders(params, jobs, st.none()))
    def reload_the_table(self, gone, new, order):
        """Whoever is refused tries again."""
        self.world.write(new, "e")
        for _ in range(2):
            self._play((gone, None), order)

    @rule(write=writes | mass_writes, order=orders(params, jobs, crashes))
    def crash(self, write, order):
        self._play(write, order)

    @rule(write=st.none() | writes, turn=whole_turns(seconds, jobs, st.none() | st.none() | crashes))
    def follow(self, write, turn):
        self._play(write, turn)

    @rule(
        write=writes,
        first=conflicting_jobs,
        second=conflicting_jobs | whole_turns(seconds, jobs, st.none()),
        schedule=schedules,
    )
    def overlap(self, write, first, second, schedule):
        self.world.write(*write)
        self.world.overlap([self._fitted(first), self._fitted(second)], schedule)

    @rule(key=st.sampled_from("0129"), races=st.lists(races, min_size=2, max_size=3))
    def race_for_a_row(self, key, races):
        """One comes to a brink, and the row changes. The other comes to a brink, and the row may change."""
        self.world.run(allow_shrink=True)
        for first, second, brink, value, other_brink, later in races:
            schedule = [
                Until(0, brink),
                (key, value),
                Until(1, other_brink),
                *((key, each) for each in later),
            ]
            self.world.write(key, "d")
            self.world.overlap([first, second], schedule)

    @rule(
        edition=st.sampled_from([0, 1, 1]),
        at_least=st.sampled_from([0, 0, 4, 9]),
        holds=st.booleans(),
        meanwhile=st.lists(st.tuples(writes | mass_writes, st.none() | writers), min_size=1, max_size=2),
        crash=st.none() | st.none() | retried_crashes,
        beside=st.none() | writers | whole_turns(seconds, st.just(EU), st.none()),
        schedule=schedules,
    )
    def deploy(self, edition, at_least, holds, meanwhile, crash, beside, schedule):
        """Edit the job, build it, promote it and roll it back, while rows change and others write."""
        world = self.world
        if not world.stage.has_generations:
            return
        world.edit(edition, at_least=at_least)
        world.run(**{"hold": True} if holds else {})
        for mode in ("promote", "rollback"):
            for write, order in meanwhile:
                self._play(write, order or Order({"keys": [*"0129"]}))
            switch = Order({"mode": mode}, EU, crash)
            world.overlap([switch, beside], schedule) if beside else world.play([switch])
        world.edit(0)

    @rule(damage=st.sampled_from([None, None, 0, 1, 2]))
    def recover(self, damage):
        self.world.recover(damage)

    def teardown(self):
        if self.world:
            self.world.close()

    def _play(self, write, order):
        if write:
            self.world.write(*write)
        self.world.play([self._fitted(order)])

    def _fitted(self, order):
        return order if order.job in self.world.stage.jobs else order._replace(job=EU)


def explore(kind, examples, *, machine=Machine):
    chosen = settings(
        max_examples=EXAMPLES or examples,
        stateful_step_count=STEPS,
        derandomize=not EXAMPLES,
        database=None,
        deadline=None,
        # Shrinking a failure takes minutes.
        phases=[Phase.generate, Phase.shrink] if EXAMPLES and machine is Machine else [Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: machine(kind), settings=chosen)
