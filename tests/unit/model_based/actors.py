"""Who calls the servers: a run, task by task as under Airflow, or a thread of the follower."""

from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from rowferry.core.reject_limits import RejectsStandError
from rowferry.core.task_messages import Run, as_json
from rowferry.errors import RowferryError, TransientError
from rowferry.job.params import RunParams
from rowferry.run.load import load
from rowferry.run.loading.checkpoint import MemoryStore
from rowferry.run.plan import plan
from rowferry.run.publish import publish
from rowferry.run.verify import verify
from tests.support.memory.server import Killed
from tests.unit.model_based.stages import EU

STORES = ("set_meta", "put", "write")
APPLIER, FAST, SLOW = THREADS = "applier", "fast", "slow"


class Crash(NamedTuple):
    # The calls that change a server before the fatal one.
    after: int
    takes_effect: bool = False
    is_retried: bool = False
    # Only the call fails, as when a server is down for a moment.
    is_hiccup: bool = False


class Order(NamedTuple):
    """A run with these parameters."""

    params: dict
    job: str = EU
    crash: Crash | None = None
    # The live generation's own job, for a run that the follower carries out with it.
    as_built: object = None


class Turn(NamedTuple):
    """A turn of one of a job's threads, so long after the last, or else turns of all until they are idle.

    A crash kills the follower's process, with the threads of all jobs. The next turn starts a new one.
    """

    seconds: int
    job: str = EU
    crash: Crash | None = None
    thread: str | None = None


@dataclass(eq=False)
class Actor:
    order: Order | Turn
    changes_made: int = 0
    # While it is, no call of its own arrives, not even from a `finally`.
    is_dead: bool = False
    was_killed: bool = False
    has_ended: bool = False
    task: str = "plan"
    plan: object = None
    error: RowferryError | None = None
    # The call that it is about to make.
    next_call: str = ""
    task_of_last_call: str = ""
    # By place, the ids that it has deleted, and the tasks that did.
    deleted: dict = field(default_factory=dict)
    deleted_by: set = field(default_factory=set)
    # Of the follower: its process, and the lane that it is or was last.
    process: object = None
    lane: object = None

    @property
    def job(self):
        return self.order.job

    @property
    def follows(self):
        return isinstance(self.order, Turn)

    @property
    def builds_as_built(self):
        """Whether it builds the live generation's documents, whatever the job's files say."""
        return self.follows or bool(self.order.as_built) or bool(self.plan and self.plan.uses_stored_job)

    def asks(self, name):
        return None if self.follows else self.order.params.get(name)

    @property
    def has_delivered(self):
        """Whether it succeeded, or failed for its rejects alone."""
        return not self.is_dead and (self.error is None or isinstance(self.error, RejectsStandError))

    @property
    def reaches_readers(self):
        """Whether it has delivered, and to the generation that it leaves live."""
        return self.has_delivered and not (self.plan and (self.plan.holds or self.plan.stale))

    @property
    def is_storing_position(self):
        """Whether it may have read the position, and not yet stored its own."""
        has_read = self.task_of_last_call in ("publish", APPLIER)
        return not self.has_ended and (has_read or self.next_call in STORES)

    def call(self, call, changes):
        crash = self.order.crash
        is_fatal = changes and crash and not self.was_killed and self.changes_made == crash.after
        self.changes_made += changes
        self.task_of_last_call = self.task
        if is_fatal and not self.is_dead:
            self.is_dead, self.was_killed = not crash.is_hiccup, True
            if crash.takes_effect:
                call()
            if crash.is_hiccup:
                raise TransientError("The server does not answer.")
            if self.process:
                self.process.kill()
        if self.is_dead:
            raise Killed
        return call()


def carry_out(actor, run, open_route):
    """Each task opens the job anew, and what passes between tasks is JSON."""

    def task(name, step, *args):
        actor.task = name
        while True:
            try:
                with closing(
                    as_built.copy() if (as_built := actor.order.as_built) else open_route(actor.job)
                ) as ctx:
                    return step(ctx, *args)
            except Killed:
                if not actor.order.crash.is_retried:
                    raise
                actor.is_dead = False

    planned, splits = task("plan", plan, RunParams.parse(actor.order.params), run)
    actor.plan = planned = _through_json(planned)
    results = [
        _through_json(task("load", load, planned, number, split, MemoryStore()))
        for number, split in enumerate(splits)
    ]
    task("publish", publish, planned, _through_json(task("verify", verify, planned, results)), run)


class Runs(dict):
    """Actors by the ids of their runs."""

    def begin(self, actor):
        self[id := f"model__{len(self)}"] = actor
        return Run(id, lambda other: self[other].has_ended if other in self else None)


def _through_json(message):
    return msgspec.convert(as_json(message), type(message))
