"""A database, a target and their jobs. Each method is one thing that can happen to them, and is judged."""

from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

from rowferry.core.context import JobContext
from rowferry.core.guard import GuardError
from rowferry.errors import RowferryError
from rowferry.follow.applier import IDLE_CHECK_INTERVAL
from rowferry.follow.slow_lane import MAX_RETRY_INTERVAL
from rowferry.inspect.status import status
from rowferry.job.include import Include
from rowferry.model.modes import Mode
from rowferry.model.schema import Kind
from rowferry.run import positions
from tests.support.memory.database import Database
from tests.support.memory.server import Killed
from tests.unit.model_based.actors import STORES, Actor, Order, Runs, Turn, carry_out
from tests.unit.model_based.freshness import Freshness
from tests.unit.model_based.oracle import Oracle, require
from tests.unit.model_based.patches import small_core
from tests.unit.model_based.process import Process
from tests.unit.model_based.scene import Scene
from tests.unit.model_based.scheduler import Scheduler
from tests.unit.model_based.stages import EU, STAGES

# A follower comes to rest within so many turns, each with the run that it asks for.
MAX_ROUNDS = 6


class World(ExitStack):
    """The core is patched until it is closed."""

    def __init__(self, kind, max_rejects=0, follow=False):
        super().__init__()
        self.database, self.stage = Database("region", "value"), STAGES[kind]()
        self.oracle = Oracle(self.database, self.stage)
        self._max_rejects, self._is_followed = max_rejects, follow
        self._connections = self.stage.connections(self.database)
        self._scheduler, self._runs, self._scene = Scheduler(), Runs(), None
        self._last_scene, self._actors = None, []
        self.clock = self.enter_context(small_core())
        self.freshness = Freshness(self.oracle, self.stage, self.database, self.clock)
        # By job, its files. The follower's process shares them.
        self._files, self._process = {}, None
        self._is_looking = False
        # The jobs for which the log tells all that has happened since a run delivered everything.
        self._in_step = set()
        self.database.serve = self.stage.server.serve = self._serve
        self.oracle.see_target_change(None)
        self.edit(0)

    def write(self, keys, value="good", region=EU, fans_out=False):
        """Insert or update a row for each character, in one commit. With None for a value, delete it."""
        with self.database.transaction(fans_out=fans_out):
            for key in keys:
                if value is None:
                    self.database.delete(key)
                elif key.isdigit() or self.database.has_text_key:
                    self.database.put(key, region=region, value=value)
        self.freshness.see_commit()
        self.oracle.see_rows_change()
        if self._scene:
            self._scene.changed_keys.update(keys)
            self._scene.look()

    def lose_log(self):
        self.database.lose_log()
        self._in_step.clear()

    def alter(self, column):
        """Add a column, or make a text of the key `id`."""
        self.database.alter(column, Kind.KEYWORD)
        self._note_definitions()

    def edit(self, edition, auto_rebuild=True, at_least=0):
        """Edit the jobs' files. Each edition is a definition of its own. `at_least` sets a check."""
        self.oracle.edition, self.oracle.at_least = edition, at_least
        settings = {
            "max_rejects": self._max_rejects,
            "follow": self._is_followed,
            "auto_rebuild": auto_rebuild,
        }
        for job in self.stage.jobs:
            defined = self.stage.define(job, edition, at_least, **settings)
            self._files[job] = JobContext(job, defined, self._connections, Include(Path(__file__).parent))
        self._note_definitions()

    def stop_follower(self, *, is_killed=False):
        if self._process and not self._process.is_dead:
            self._process.kill() if is_killed else self._process.stop()
            self._look()
            require(not self.oracle.broken, "; ".join(self.oracle.broken[:1]))

    def settle(self, job=EU):
        """Let the follower come to rest, with no other runs than it asks for, and one that lets it delete."""
        for _ in range(MAX_ROUNDS):
            is_in_step = job in self._in_step
            (actor,) = self.play([Turn(MAX_RETRY_INTERVAL, job)])
            claim, repair = self.freshness.claims[job], self._process.repairs.pop(job, None)
            heartbeat = claim and claim.heartbeat
            if repair:
                require(not is_in_step, "the follower asked for a run where the log should do")
                (run,) = self.play([repair])
                if isinstance(run.error, GuardError) and not repair.as_built:
                    self.play([repair._replace(params=repair.params | {"allow_shrink": True})])
                elif not run.has_delivered and (not heartbeat or heartbeat.gap or heartbeat.blocked):
                    # The scene has judged why it failed.
                    return
            elif not heartbeat or heartbeat.blocked or heartbeat.failure:
                require(not is_in_step, f"the follower can't deliver: {heartbeat}")
                return
            elif heartbeat.gap and heartbeat.outdated and not self.stage.deletes:
                # It can't be reconciled, and its rebuild is forbidden.
                return
            elif heartbeat.held:
                run = self.run(job, mode="sync", allow_shrink=True)
                if not run.has_delivered:
                    # No sync runs while a rebuild is due.
                    return
            if self._is_at_rest(job, actor):
                return
        require(False, f"the follower does not come to rest: {self.freshness.claims[job]}")

    def plant(self, keys):
        """Let another loader write documents under ids that no one has used."""
        for id in {self.stage.id_of(EU, key) for key in keys} - self.oracle.ever_held:
            self.stage.plant(id, {"value": "of the loader"})
        self.oracle.see_target_change(None)

    def run(self, job=EU, crash=None, **params):
        return self.play([Order(params, job, crash)])[0]

    def play(self, orders, schedule=()):
        """Carry out runs and turns. A schedule holds strides, calls, and the arguments of writes."""
        actors, in_step = list(map(Actor, orders)), set(self._in_step)
        self._scene = scene = Scene(self.oracle, self.freshness, self.stage, actors, self._max_rejects)
        self._actors, self.freshness.is_taken_for_dead = actors, False
        if self._process:
            self._process.repairs.clear()
        items = [partial(self.write, *item) if type(item) is tuple else item for item in schedule]
        self._scheduler.play(actors, self._act, items)
        self._scene, self._last_scene = None, scene
        self.freshness.check()
        scene.judge(self.listed_rejects)
        for actor in actors:
            if actor.job in in_step & self._in_step:
                self._judge_in_step(actor, scene, actors)
        self._note_who_is_in_step(actors)
        # A run can't know of the deletions of a follower that the job does not name, until that stores them.
        has_unannounced = not self._is_followed and any(actor.follows and actor.deleted for actor in actors)
        if scene.has_race_for_position or has_unannounced:
            self._in_step.clear()
        return actors

    def overlap(self, orders, schedule):
        """Whatever they have left undone, one sync does."""
        actors, scene = self.play(orders, schedule), self._last_scene
        for job in sorted({actor.job for actor in actors}):
            if scene.contested or (scene.has_race_for_position and self._has_blind_rebuild(actors)):
                self.run(job, mode="rebuild", allow_shrink=True)
            elif scene.has_race_for_position:
                # The count that was stored may be too high. The reconcile for that must not hide anything.
                with patch.object(positions, "describe_losses", return_value=None):
                    self.run(job, mode="sync")
                self._in_step.clear()
            else:
                self.run(job, mode="sync")

    def recover(self, damage=None):
        """Empty a part of the target's server, and restore service with one command."""
        if damage is not None:
            (parts := self.stage.damages())[damage % len(parts)].clear()
            self.oracle.see_target_change(None)
            self._in_step.clear()
            self.freshness.is_damaged = True
            self._look()
            for left in self.oracle.left.values():
                left.low = 0
        if self.stage.has_generations:
            # A rebuild does not go live with new rejects.
            self.write(sorted(self.oracle.bad(EU)))
        for job in self.stage.jobs:
            actor = self.run(job, mode="rebuild", allow_shrink=True, take_over=self.stage.deletes)
            require(actor.has_delivered, f"there is no way out: {actor.error}")
            with closing(self._open(job)) as ctx:
                require(not (problems := status(ctx).problems), f"there is no way out of {problems}")
        if damage is not None and self.stage.has_generations:
            # So that no rollback returns to the damage, which no sync is meant to mend.
            self.run(mode="rebuild")
        self.freshness.is_damaged = False

    def listed_rejects(self, job):
        with closing(self._open(job)) as ctx:
            return {id for id, _ in ctx.rejects(ctx.target.live().name).all()}

    def _has_blind_rebuild(self, actors):
        """An export's relies on its position to undo what it wrote over, and a race may replace that."""
        rebuilds = any(actor.plan and actor.plan.mode is Mode.REBUILD for actor in actors)
        return rebuilds and not (self.stage.deletes or self._is_followed)

    def _open(self, job):
        return self._files[job].copy()

    def _note_definitions(self):
        self._in_step.clear()
        for job in self.stage.jobs:
            with closing(self._open(job)) as ctx:
                self.freshness.shapes[ctx.definition.digest] = self.oracle.shape
        self._look()

    def _look(self, jobs=None):
        """Ask for health, as someone whom no schedule holds up."""
        self._is_looking = True
        for job in jobs or self.stage.jobs:
            with closing(self._open(job)) as ctx:
                self.freshness.read_claim(ctx)
        self._is_looking = False
        self.freshness.check()

    def _is_at_rest(self, job, actor):
        claim = self.freshness.claims[job]
        heartbeat, fresh_as_of = claim.heartbeat, claim.health.fresh_as_of
        if actor is not self._actors[0] and not (heartbeat and heartbeat.outdated):
            return False
        if not heartbeat or heartbeat.gap or heartbeat.held or fresh_as_of < self.freshness.last_commit:
            return False
        self.stage.refresh()
        wrong = self.oracle.differences(job, claim.shape) - self.freshness.excused(job, at_rest=True)
        require(
            not wrong - self.oracle.unsure(job), f"at rest, the target differs from the source in {wrong}"
        )
        return True

    def _act(self, actor):
        with suppress(Killed):
            try:
                if actor.follows:
                    if not self._process or self._process.is_dead:
                        self._process = Process(self._files, self.clock)
                    self._process.act(actor)
                else:
                    carry_out(actor, self._runs.begin(actor), self._open)
            except RowferryError as error:
                actor.error = error
        actor.has_ended = True
        self.freshness.see_end(actor)

    def _serve(self, call, name, changes):
        if (actor := self._scheduler.actor) is None or self._is_looking:
            return call()
        actor.next_call = name
        self._scheduler.wait_for_turn(changes)
        if changes and name != "refresh" and actor.asks("mode") == Mode.AUDIT:
            self.oracle.broken.append(f"an audit changed the target, by {name}")
        if actor.task in ("verify", "publish") and not changes:
            claim = self.freshness.claims[actor.job]
            self.freshness.is_taken_for_dead |= not (claim and claim.heartbeat and claim.heartbeat.is_running)
        try:
            return actor.call(call, changes)
        finally:
            if changes:
                self._in_step -= self.oracle.see_target_change(actor)
                self._scene.see_change(actor)
                self.freshness.see_writes(actor, self.oracle.writes)
                self._look([actor.job]) if name in (*STORES, "point", "drop") else self.freshness.check()

    def _judge_in_step(self, actor, scene, actors):
        """The log is enough: no run visits every key unasked, and a follower that has looked delivers."""
        if len(actors) > 1:
            return
        if actor.follows:
            is_whole = not (actor.order.thread or actor.was_killed or self._process.holds(actor.job))
            if actor.has_delivered and is_whole and actor.order.seconds >= IDLE_CHECK_INTERVAL:
                scene.judge_delivery(actor, self.listed_rejects)
        elif (
            actor.plan
            and actor.asks("mode") in (None, Mode.AUTO, Mode.SYNC)
            and not (actor.asks("take_over") or actor.asks("hold"))
        ):
            require(not actor.plan.visits_all, f"a {actor.plan.mode} ran where a sync should do")

    def _note_who_is_in_step(self, actors):
        planned = [actor for actor in actors if actor.plan and actor.plan.mode is not Mode.AUDIT]
        for actor in planned:
            is_shared = any(other.job != actor.job for other in actors)
            # A run leaves a running follower's position where it is, which may be before a gap.
            claim = self.freshness.claims[actor.job]
            is_led = claim and claim.heartbeat and claim.heartbeat.is_running
            is_left_behind = is_led and claim.health.fresh_as_of < actor.plan.started_at
            if actor.reaches_readers and not (actor.plan.is_backfill or is_shared or is_left_behind):
                self._in_step.add(actor.job)
        if any(actor.plan.stale or (actor.plan.is_switch and len(actors) > 1) for actor in planned):
            self._in_step.clear()
        for actor in actors:
            claim = self.freshness.claims[actor.job]
            built = actor.lane and self.freshness.shapes.get(actor.lane._delivery.live.state.definition)
            if built and claim and built != claim.shape:
                # It may have written over a rebuild in place, and asks for a run to make sure.
                self._in_step.discard(actor.job)
