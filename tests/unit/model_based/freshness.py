"""Judging what health says: "fresh as of T" means that readers find each row as it was at T, or later.

Without locks or compare-and-swap, a writer may put an old version over a newer one that health has vouched
for. That is excused in these cases alone, which `Overwrite` tells apart.
"""

from dataclasses import dataclass
from typing import NamedTuple

from rowferry.inspect.health import judge
from tests.unit.model_based.oracle import is_bad, without_own_fields


class Claim(NamedTuple):
    """What a job's records say of its live generation."""

    place: str
    # Of the documents. None if no job of this world has that definition.
    shape: object
    health: object
    heartbeat: object
    # A rebuild in place has begun to replace the documents of another definition.
    is_mixed: bool


@dataclass
class Overwrite:
    """A write of a version that was no longer the row's, or of another definition than the target's."""

    actor: object
    # Its writer could not know that the log no longer stood in for its second read: a run had taken the
    # follower for dead, or had begun a rebuild in place under another definition.
    is_unaware: bool = False
    # Its writer was killed or cut off before its second read, and the stored position may have passed the
    # change: it was a run, or a lane that had been ended or had met a gap.
    is_orphaned: bool = False

    @property
    def is_pending(self):
        """Whether its writer's second read is yet to come."""
        return not self.actor.has_ended

    @property
    def is_lost(self):
        """Whether only a run that visits the key mends it."""
        return self.is_orphaned or (self.is_unaware and self.actor.process.is_dead)


class Freshness:
    def __init__(self, oracle, stage, database, clock):
        self._oracle, self._stage, self._database, self._clock = oracle, stage, database, clock
        # The table after each commit, with its time.
        self._history = [(clock.now(), {})]
        self.shapes = {}
        self.claims = {}
        # By job, place and id.
        self._overwrites = {}
        # Whether a run of this scene may have read the position while the follower was silent.
        self.is_taken_for_dead = False
        # Ids that two jobs have fought over, and whether an outsider has damaged the target.
        self.contested = set()
        self.is_damaged = False

    @property
    def last_commit(self):
        return self._history[-1][0]

    def see_commit(self):
        self._history.append((self._clock.now(), dict(self._database.rows)))

    def read_claim(self, ctx):
        live = ctx.target.live()
        position = live and live.position
        self.claims[ctx.name] = live and Claim(
            live.name,
            self.shapes.get(live.state.definition),
            judge(ctx.name, ctx.job, position),
            position and position.follower,
            bool(position and position.source is None),
        )

    def see_writes(self, actor, writes):
        claim = self.claims.get(actor.job)
        for place, id, document in writes:
            is_live = claim and claim.place == place
            row = self._oracle.rows(actor.job, claim.shape if is_live else None).get(id)
            if is_live and (document and without_own_fields(document)) != row:
                is_mixed = bool(document and claim.shape and not claim.shape.fits(document))
                self._overwrites[actor.job, place, id] = Overwrite(actor, actor.follows and is_mixed)
            elif overwrite := self._overwrites.get((actor.job, place, id)):
                overwrite.is_unaware = overwrite.is_orphaned = False

    def see_end(self, actor):
        for overwrite in self._overwrites.values():
            if overwrite.actor is actor:
                overwrite.is_unaware |= actor.follows and self.is_taken_for_dead
                overwrite.is_orphaned = actor.was_killed and _relied_on_rereading(actor)

    def excused(self, job, *, at_rest=False):
        """Return the ids that may be wrong now, or even once the follower has come to rest."""
        return self.contested | {
            id
            for (by, place, id), each in self._overwrites.items()
            if (by, place) == (job, self._stage.live())
            and (each.is_lost or (not at_rest and (each.is_pending or each.is_unaware)))
        }

    def check(self):
        for job, claim in self.claims.items():
            is_due = claim and claim.shape and claim.health.fresh_as_of and not self.is_damaged
            if is_due and claim.place == self._stage.live() and (missing := self._missing(job, claim)):
                self._oracle.broken.append(f"health says that {job} is fresh, but it lacks {missing}")

    def _missing(self, job, claim):
        first = max(at for at, (time, _) in enumerate(self._history) if time <= claim.health.fresh_as_of)
        tables = [rows for _, rows in self._history[first:]]
        suspects = self._oracle.differences(job, claim.shape) - self.excused(job) - self._oracle.unsure(job)
        versions = [self._oracle.rows(job, claim.shape, rows) for rows in tables] if suspects else ()
        return sorted(
            id for id in suspects if not any(self._shows(job, claim, id, rows.get(id)) for rows in versions)
        )

    def _shows(self, job, claim, id, row):
        place = claim.place
        # What mends an overwrite becomes searchable with the engine's next refresh.
        views = [self._stage.readable(place)]
        views += [self._stage.places()[place]] if (job, place, id) in self._overwrites else []
        if row is None:
            return not self._stage.deletes or any(view.get(id, {}).get("region") != job for view in views)
        found = [without_own_fields(view.get(id, {})) for view in views]
        if claim.is_mixed:
            return is_bad(row) or any(
                (each.get("region"), each.get("value")) == (job, row["value"]) for each in found
            )
        return is_bad(row) or row in found


def _relied_on_rereading(actor):
    if not actor.follows:
        return actor.is_dead
    delivery = actor.lane._delivery
    return delivery.is_ending.is_set() or bool(delivery.queue.gap)
