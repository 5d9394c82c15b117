"""The follower's process, whose threads take their turns only when the model says so."""

from rowferry.core.guard import GuardError
from rowferry.errors import RowferryError, max_retry_seconds
from rowferry.follow.applier import Applier
from rowferry.follow.heartbeat import INTERVAL
from rowferry.follow.slow_lane import MAX_RETRY_INTERVAL
from rowferry.util.session_pool import SessionPool
from tests.unit.model_based.actors import APPLIER, FAST, SLOW, Order

# More than any work of the slow lane takes.
MAX_TURNS = 8


class Process:
    """It is also its appliers' host. The runs that they ask for wait in `repairs`, by job."""

    def __init__(self, files, clock):
        self._files, self._clock = files, clock
        pool = SessionPool()
        self._appliers = {job: Applier(job, self, pool) for job in files}
        self._actors = []
        # The appliers and lanes that are amid a turn.
        self._busy = set()
        self.repairs = {}
        self.is_dead = False

    def act(self, actor):
        max_retry_seconds.set(0)
        actor.process = self
        self._actors.append(actor)
        self._clock.seconds += actor.order.seconds
        was_holding = self.holds(actor.job)
        if actor.order.thread:
            self._turn(actor, actor.order.thread)
        else:
            self._turn_all(actor)
        # A hold outlasts its reason until the next try.
        is_judged = not was_holding or actor.order.seconds >= MAX_RETRY_INTERVAL
        if (reason := self.holds(actor.job)) and is_judged and actor.order.thread != APPLIER:
            raise GuardError(reason)

    def holds(self, job):
        return (attachment := self._appliers[job].attachment) and attachment.queue.held_reason

    def stop(self):
        for applier in self._appliers.values():
            applier.finish()
        self.kill()

    def kill(self):
        self.is_dead = True
        for actor in self._actors:
            actor.is_dead |= not actor.has_ended
            actor.was_killed |= not actor.has_ended

    def wants_stop(self):
        return False

    def repair(self, ctx, cause):
        self.repairs[ctx.name] = Order({}, ctx.name)

    def reconcile_as_built(self, ctx):
        self.repairs[ctx.name] = Order({"mode": "reconcile"}, ctx.name, as_built=ctx)

    def masked(self, text):
        return text

    def report(self, job, delivered, position):
        pass

    def _turn_all(self, actor):
        for thread in (APPLIER, APPLIER, FAST):
            self._turn(actor, thread)
        for _ in range(MAX_TURNS):
            if self._turn(actor, SLOW) != 0:
                break
        self._clock.seconds += INTERVAL
        self._turn(actor, APPLIER)

    def _turn(self, actor, thread):
        applier = self._appliers[actor.job]
        attachment, runner = applier.attachment, applier
        if thread != APPLIER:
            if not attachment or attachment.delivery.is_ending.is_set():
                return None
            runner = actor.lane = attachment.lanes[thread == SLOW]
        if runner in self._busy:
            return None
        actor.task = thread
        self._busy.add(runner)
        try:
            if thread == APPLIER:
                applier.offer(self._files[actor.job], len(self._files))
            seconds = applier.turn() if thread == APPLIER else runner.try_turn()
        finally:
            self._busy.remove(runner)
        # The follower outlives any error, which must not hide a fault of the code.
        of_lanes = (attachment.error, attachment.delivery.ended_by) if attachment else ()
        for error in (applier.trouble.error, *of_lanes):
            if error and not isinstance(error, RowferryError):
                raise error
        return seconds
