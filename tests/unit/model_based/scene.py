"""Judging one scene: a run or a turn alone, or several that overlap while rows change."""

import re
from collections import defaultdict
from functools import partial

from rowferry.core.guard import GuardError
from rowferry.model.modes import Mode
from tests.unit.model_based.oracle import LOADER, Left, limit, require

# What `plan` may say of a run that the job's state does not allow.
_REFUSALS = re.compile(
    "can't run in mode|can be taken over|since a rebuild is due|was rolled back, so auto"
    "|no earlier generation|an index that this job did not make|auto_rebuild is off"
    "|can't hold a rebuild|No generation is held|is held, and is not live|so that is not promoted"
    "|can't be kept up to date"
)
# What a rollback to another definition, or to another loader's index, makes of a run that is under way.
_ROLLED_BACK = re.compile("has another definition|stopped being live|an index that this job did not make")


class Scene:
    """Keeps the extremes of what it has seen, since an actor may have looked at any moment."""

    def __init__(self, oracle, freshness, stage, actors, max_rejects):
        self._oracle = oracle
        self._freshness = freshness
        self._stage = stage
        self._actors = actors
        self._max_rejects = max_rejects
        self._jobs = sorted({actor.job for actor in actors})
        self._first_place = stage.live()
        self._before = {job: oracle.written_by(job) for job in self._jobs}
        self.changed_keys = set()
        # By job: ids that were ever bad, ever wrong, and ever held without a good row.
        self._bad, self._wrong, self._doomed = defaultdict(set), defaultdict(set), defaultdict(set)
        self._counts = defaultdict(list)
        self._places = set()
        # By job, the ids that it had a row for or had written.
        self._stakes = defaultdict(set)
        # Ids that two jobs wanted at the same time. The last to write one need not be the last to read it.
        self.contested = set()
        # Whether one actor wrote while another was between reading a position and storing it.
        self.has_race_for_position = False
        self.look()

    def look(self):
        oracle = self._oracle
        self._places.add(self._stage.live())
        for job in self._jobs:
            held = oracle.written_by(job)
            self._counts[job].append(len(held))
            self._bad[job] |= oracle.bad(job)
            self._doomed[job] |= (held | oracle.written_by(LOADER)) - oracle.good(job)
            for place in self._places:
                oracle.left[place, job].others |= oracle.written_by(LOADER)
            if any(actor.asks("mode") == Mode.AUDIT for actor in self._actors):
                self._wrong[job] |= oracle.differences(job)
            self._stakes[job] |= held | oracle.rows(job).keys()
        if len(self._jobs) > 1:
            self.contested = set.intersection(*self._stakes.values())
            self._freshness.contested |= self.contested
        if self._stage.has_claims:
            self._note_claims()

    def see_change(self, actor):
        others = (other for other in self._actors if other is not actor)
        # With rejects, `verify` publishes. And a claim on a row that is then refused counts as a document.
        has_rejects = any(self._bad.values())
        self.has_race_for_position |= any(
            other.is_storing_position
            or (has_rejects and not other.has_ended and (other.task == "verify" or self._stage.has_claims))
            for other in others
        )
        self.look()

    def judge(self, listed_rejects):
        self.look()
        require(not self._oracle.broken, "; ".join(dict.fromkeys(self._oracle.broken)))
        for actor in self._actors:
            require(not actor.error or self._is_excused(actor), f"{actor.task} failed: {actor.error}")
            hands_back = actor.plan and actor.plan.is_switch and not actor.plan.definition
            if not (actor.asks("allow_shrink") or self._has_switch or hands_back):
                self._judge_loss(actor)
            if actor.plan and self._stage.has_generations:
                self._judge_generations(actor)
            if actor.reaches_readers and actor.plan and not (self._has_switch or _is_audit(actor)):
                self.judge_delivery(actor, listed_rejects)
            elif isinstance(actor.error, GuardError) and actor.plan and not actor.plan.builds_anew:
                held = self._due(actor, self._differences(actor) & self._oracle.good(actor.job))
                # A switch that is refused leaves readers where they are.
                is_excused = self._has_switch or actor.plan.is_switch
                require(is_excused or not held, f"the guard held back the writing of {held}")
        for job in self._jobs:
            self._note_what_is_left(job)

    def judge_delivery(self, actor, listed_rejects):
        job, due = actor.job, partial(self._due, actor)
        wrong = due(self._differences(actor))
        require(not wrong, f"the target differs from the source in {wrong}")
        bad, listed = (ids - self._excused(actor) for ids in (self._oracle.bad(job), listed_rejects(job)))
        require(not due(bad - listed), f"bad rows are not listed as rejects: {due(bad - listed)}")
        require(not due(listed - bad), f"rejects stand without a bad row: {due(listed - bad)}")

    def _judge_generations(self, actor):
        """A held generation stays unseen, and a deleted row neither comes back nor outlives its erasure."""
        oracle, plan, live, is_alone = self._oracle, actor.plan, self._stage.live(), len(self._actors) == 1
        is_gated = plan.holds or (plan.builds_anew and len(oracle.good(actor.job)) < oracle.at_least)
        require(not (is_alone and is_gated) or live == self._first_place, "a held generation went live")
        if plan.is_switch and live == plan.generation != self._first_place and plan.definition:
            back = self._due(actor, oracle.copies_without_rows(actor.job, live))
            require(not back, f"the {plan.mode} brought back {back}")
        is_whole = plan.mode is Mode.RECONCILE and plan.visits_all
        if is_alone and actor.has_delivered and not _is_audit(actor) and (is_whole or actor.asks("keys")):
            for place in self._stage.places():
                kept = self._due(actor, oracle.copies_without_rows(actor.job, place))
                require(
                    not kept or oracle.is_guarded(actor.job, place),
                    f"{place} keeps {kept} after their erasure",
                )

    def _differences(self, actor):
        claim = self._freshness.claims[actor.job]
        shape = claim.shape if claim and actor.builds_as_built else None
        return self._oracle.differences(actor.job, shape) - self._excused(actor)

    def _excused(self, actor):
        if actor.plan and actor.plan.visits_all and len(self._actors) == 1:
            return set()
        is_beside_follower = any(other.follows for other in self._actors)
        return self._freshness.excused(actor.job, at_rest=not is_beside_follower)

    @property
    def _has_switch(self):
        """Whether a promotion or a rollback overlaps others."""
        return len(self._actors) > 1 and any(actor.plan and actor.plan.is_switch for actor in self._actors)

    def _note_claims(self):
        """Excuse what no record of keys can rule out, unless it shares a transaction with the rows."""
        oracle, raced = self._oracle, self.changed_keys if len(self._actors) > 1 else set()
        oracle.disputed |= self.contested
        for actor in self._actors:
            stakes = self._stakes[actor.job]
            # A key is the job's from its claim on, although the row may never be written.
            claimed = stakes if actor.is_dead else stakes & raced
            oracle.claims |= {(actor.job, id) for id in claimed - oracle.written_by(actor.job)}
            # A writer that is killed or refused may leave a row without the entry that its rival removed.
            oracle.disputed |= raced & (stakes if actor.was_killed else self._bad[actor.job])

    def _due(self, actor, ids):
        """Return those that the actor had to settle. Keys that changed meanwhile are the next run's."""
        changed = {self._stage.id_of(actor.job, key) for key in self.changed_keys} | self.contested
        return sorted(id for id in ids - changed if self._is_in_scope(actor, id))

    def _is_in_scope(self, actor, id):
        key = id.removeprefix(self._stage.id_of(actor.job, ""))
        if keys := actor.asks("keys"):
            return key in keys
        # Keys are one character long, and so sort alike as numbers and as texts.
        return not actor.asks("from_key") or actor.asks("from_key") <= key <= actor.asks("to_key")

    def _is_excused(self, actor):
        job, words = actor.job, str(actor.error)
        if isinstance(actor.error, GuardError):
            return not actor.asks("allow_shrink") and self._may_lose_much(actor)
        if "rejected, and max_rejects is" in words:
            return len(self._bad[job]) > self._max_rejects
        if "The audit found" in words:
            return bool(self._wrong[job] or self._bad[job])
        if "Nothing is held" in words or "has taken this one's place" in words:
            return len(self._actors) > 1
        if "failed 1 check" in words:
            return bool(self._oracle.at_least) or not (actor.plan and actor.plan.builds_anew)
        if actor.plan and actor.plan.is_switch:
            # A rebuild that goes live meanwhile prunes the generation, or is later than it.
            return actor.plan.generation not in self._stage.places() or "is of a later rebuild" in words
        is_as_built = actor.plan and actor.plan.uses_stored_job and len(self._actors) > 1
        if (self._has_switch or is_as_built) and _ROLLED_BACK.search(words):
            return True
        return actor.task == "plan" and bool(_REFUSALS.search(words))

    def _left(self, job):
        """Return the bounds over every generation that was live."""
        each = [self._oracle.left[place, job] for place in self._places]
        others = set().union(*(left.others for left in each))
        return Left(min(left.low for left in each), max(left.high for left in each), others)

    def _may_lose_much(self, actor):
        left, counts = self._left(actor.job), self._counts[actor.job]
        doomed = self._doomed[actor.job] - (
            set() if actor.asks("take_over") else self._oracle.written_by(LOADER)
        )
        lost = len(doomed) + max(
            0, left.high + len(left.others) * bool(actor.asks("take_over")) - min(counts)
        )
        unsure = self._oracle.written_by(actor.job) & self._oracle.unsure(actor.job)
        fewest = min(counts) - len(unsure)
        return lost + len(unsure) > limit(min(left.low - len(unsure), fewest)) or len(doomed) >= fewest

    def _judge_loss(self, actor):
        job, counts, is_alone = actor.job, self._counts[actor.job], len(self._actors) == 1
        left = self._oracle.left[self._first_place, job] if is_alone else self._left(job)
        high = max(left.high, *counts) if actor.follows or not is_alone else left.high
        most = limit(high + len(left.others) * bool(actor.asks("take_over")))
        removed = (
            actor.deleted.get(self._first_place, set()) if self._first_place == self._stage.live() else ()
        )
        require(not left.low or len(removed) <= most, f"mass loss: {len(removed)} removed, of {high}")
        if is_alone and left.low and (removed or counts[-1] < counts[0]):
            require(counts[-1], f"mass loss: none is left of {left.low}")
            require(left.low - counts[-1] <= most, f"mass loss: {counts[-1]} are left of {left.low}")

    def _note_what_is_left(self, job):
        actors = [actor for actor in self._actors if actor.job == job and not _is_audit(actor)]
        counts, live = self._counts[job], self._stage.live()
        for actor in actors:
            is_whole = actor.plan and not actor.plan.is_backfill
            if is_whole and actor.reaches_readers and len(self._actors) == 1:
                self._oracle.left[live, job] = Left(counts[-1], counts[-1])
                continue
            may_have_stored = actor.task == "publish" or (actor.task == "verify" and not actor.error)
            for place in self._places:
                left = self._oracle.left[place, job]
                if may_have_stored or actor.has_delivered or actor.follows:
                    left.high = max(left.high, *counts, len(self._stakes[job]) * self._stage.has_claims)
                if not actor.follows and (may_have_stored or actor.has_delivered):
                    lowered = left.low - len(actor.deleted.get(place, ()))
                    left.low = max(0, min(lowered, *counts))


def _is_audit(actor):
    return actor.asks("mode") == Mode.AUDIT
