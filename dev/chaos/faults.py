"""Which faults there are, where each may strike, and the seeded order in which they do."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import product
from random import Random
from typing import NamedTuple

MODES = ("rebuild", "sync", "reconcile")


class Kind(StrEnum):
    KILL_PLAN = "plan killed"
    KILL_AFTER_CREATE = "plan killed while it makes the generation"
    KILL_LOAD = "load killed"
    KILL_VERIFY = "verify killed"
    KILL_PUBLISH = "publish killed"
    KILL_BEFORE_SWAP = "publish killed between the state and the swap"
    KILL_AFTER_SWAP = "publish killed just after the swap"

    KILL_CONNECTIONS = "connections to the source killed"
    RESTART_SOURCE = "source restarted"
    RESTART_ENGINE = "target restarted"
    STORM_429 = "storm of 429, or of lock timeouts"
    STORM_503 = "storm of 503, or of deadlocks"
    STALL = "stall"
    LOSE_REQUEST = "request lost"
    LOSE_ANSWER = "answer lost after the write"
    REFUSE_WRITE = "index read-only for one write"

    OTHER_SYNC = "overlapping sync"
    OTHER_BACKFILL = "overlapping backfill"
    OTHER_RECONCILE = "overlapping reconcile"
    OTHER_REBUILD = "overlapping rebuild"
    NEIGHBOURS_RUN = "reconcile of the neighbour's job"

    TOGGLE_INDEX = "table's index added or dropped"
    TOGGLE_COLUMN = "unlisted column added or dropped"
    RETYPE_JOIN = "join column retyped"
    REWRITE_TABLE = "table rewritten"
    SWAP_TABLE = "table swapped for a copy"

    DELETE_DOCUMENTS = "documents deleted"
    OVERWRITE_DOCUMENT = "document overwritten"
    ADD_ORPHAN = "document without a row added"
    DROP_LEDGER = "ledger dropped"
    LOSE_POSITION = "position note lost"
    BLOCK_PREVIOUS = "old generation read-only"

    LOSE_STATE = "state note lost"
    DROP_LIVE = "live generation deleted"
    BLOCK_LIVE = "live generation read-only"
    REMOVE_ALIAS = "alias removed"

    KILL_IN_FAN_OUT = "follower killed amid a fan-out"
    KILL_IN_TRANSACTION = "follower killed amid a large transaction"
    CUT_IN_FAN_OUT = "connections killed amid a fan-out"
    CUT_IN_TRANSACTION = "connections killed amid a large transaction"
    ROTATE_LOG = "log rotated amid a large transaction"
    EDIT_SETTING = "setting edited amid a fan-out"
    BREAK_FILE = "job file broken"
    EDIT_DEFINITION = "definition edited"
    ROLL_BACK = "rollback"
    ROLL_BACK_EDIT = "rollback to another definition"
    UNDO_MASS_DELETE = "mass delete refused, then undone"
    ALLOW_MASS_DELETE = "mass delete refused, then allowed"
    CUT_OFF_TARGET = "one job's target down"
    DROP_SLOT = "replication slot dropped"
    END_WALSENDER = "walsender terminated"


# They last until someone runs the command that `status` names. In this order, there is always a generation
# to fall back on.
BREAKDOWNS = (Kind.LOSE_STATE, Kind.DROP_LIVE, Kind.BLOCK_LIVE, Kind.REMOVE_ALIAS)


class Place(NamedTuple):
    mode: str
    stage: str


class Share(NamedTuple):
    # For each lane, in the full drill.
    times: int
    # Taken in turn. The first is the short drill's, and is sure to make the request that the kind waits for.
    places: list[Place]


def _at(modes: str, stages: str) -> list[Place]:
    return [Place(mode, stage) for stage, mode in product(stages.split(), modes.split())]


_ALL = " ".join(MODES)
# The modes that promise to visit every key, and so to mend damage that was done before `verify`.
_WHOLE = "rebuild reconcile"
_LOADS = _at(_ALL, "load")
_ANYWHERE = _LOADS + _at(_ALL, "verify publish plan") + _at(_WHOLE, "load load")

GENERATIONS = {
    Kind.KILL_PLAN: Share(3, _at("sync reconcile rebuild", "plan")),
    Kind.KILL_AFTER_CREATE: Share(2, _at("rebuild", "plan")),
    Kind.KILL_LOAD: Share(5, _at("rebuild sync rebuild reconcile", "load")),
    Kind.KILL_VERIFY: Share(3, _at("reconcile rebuild sync", "verify")),
    Kind.KILL_PUBLISH: Share(3, _at("sync reconcile rebuild", "publish")),
    Kind.KILL_BEFORE_SWAP: Share(2, _at("rebuild", "publish")),
    Kind.KILL_AFTER_SWAP: Share(2, _at("rebuild", "publish")),
    Kind.KILL_CONNECTIONS: Share(36, _LOADS + _at(_WHOLE, "load") + _at(_ALL, "verify")),
    Kind.RESTART_SOURCE: Share(1, _LOADS),
    Kind.RESTART_ENGINE: Share(1, _LOADS),
    Kind.STORM_429: Share(32, _ANYWHERE),
    Kind.STORM_503: Share(32, _ANYWHERE),
    Kind.STALL: Share(32, _ANYWHERE),
    Kind.LOSE_REQUEST: Share(32, _ANYWHERE),
    Kind.LOSE_ANSWER: Share(32, _at("rebuild", "load load load load publish") + _at(_ALL, "publish")),
    Kind.REFUSE_WRITE: Share(3, _at("rebuild sync rebuild", "load")),
    Kind.OTHER_SYNC: Share(16, _ANYWHERE),
    Kind.OTHER_BACKFILL: Share(22, _ANYWHERE),
    Kind.OTHER_RECONCILE: Share(9, _at(_ALL, "load verify publish")),
    Kind.OTHER_REBUILD: Share(4, _at("reconcile rebuild sync", "load") + _at("sync", "publish")),
    Kind.TOGGLE_INDEX: Share(20, _ANYWHERE),
    Kind.TOGGLE_COLUMN: Share(16, _ANYWHERE),
    Kind.RETYPE_JOIN: Share(6, _at("reconcile rebuild sync", "load verify")),
    Kind.REWRITE_TABLE: Share(12, _ANYWHERE),
    Kind.SWAP_TABLE: Share(16, _ANYWHERE),
    Kind.DELETE_DOCUMENTS: Share(18, _at("reconcile rebuild", "load")),
    Kind.OVERWRITE_DOCUMENT: Share(15, _at("reconcile reconcile sync", "load")),
    Kind.ADD_ORPHAN: Share(16, _at(_WHOLE, "load")),
    Kind.DROP_LEDGER: Share(3, _at("reconcile rebuild", "load")),
    Kind.LOSE_POSITION: Share(6, _at("reconcile sync rebuild", "load verify")),
    Kind.BLOCK_PREVIOUS: Share(2, _at("rebuild", "plan")),
    **dict.fromkeys(BREAKDOWNS, Share(3, _at("sync reconcile rebuild", "load"))),
}

# A target that the job shares has no generations.
_SHARED = {
    Kind.KILL_PLAN: Share(1, _at("rebuild sync reconcile", "plan")),
    Kind.KILL_LOAD: Share(3, _at("rebuild sync reconcile", "load")),
    Kind.KILL_VERIFY: Share(2, _at("reconcile rebuild", "verify")),
    Kind.KILL_PUBLISH: Share(1, _at("sync reconcile rebuild", "publish")),
    Kind.KILL_CONNECTIONS: Share(10, GENERATIONS[Kind.KILL_CONNECTIONS].places),
    Kind.RESTART_SOURCE: Share(1, _LOADS),
    Kind.RESTART_ENGINE: Share(1, _LOADS),
    **dict.fromkeys((Kind.STORM_429, Kind.STORM_503, Kind.STALL, Kind.LOSE_REQUEST), Share(10, _ANYWHERE)),
    Kind.LOSE_ANSWER: Share(10, _at("rebuild rebuild sync rebuild reconcile", "load")),
    Kind.OTHER_SYNC: Share(6, _ANYWHERE),
    Kind.OTHER_BACKFILL: Share(9, _ANYWHERE),
    Kind.OTHER_RECONCILE: Share(6, _at(_ALL, "load verify")),
    Kind.OTHER_REBUILD: Share(3, _at("reconcile rebuild sync", "load")),
    Kind.NEIGHBOURS_RUN: Share(6, _ANYWHERE),
    **dict.fromkeys(
        (Kind.TOGGLE_INDEX, Kind.TOGGLE_COLUMN, Kind.REWRITE_TABLE, Kind.SWAP_TABLE), Share(4, _ANYWHERE)
    ),
    Kind.RETYPE_JOIN: Share(3, GENERATIONS[Kind.RETYPE_JOIN].places),
    Kind.LOSE_STATE: Share(2, _at("sync reconcile", "load")),
}
IN_PLACE = _SHARED | {
    Kind.REFUSE_WRITE: Share(1, _at("rebuild", "load")),
    Kind.DELETE_DOCUMENTS: Share(4, _at("reconcile rebuild", "load")),
    Kind.OVERWRITE_DOCUMENT: Share(4, _at("reconcile", "load")),
    Kind.ADD_ORPHAN: Share(4, _at(_WHOLE, "load")),
}
TABLE = _SHARED | {
    Kind.LOSE_ANSWER: Share(
        12, _at("rebuild rebuild sync reconcile", "load") + _at("sync rebuild", "publish")
    ),
    Kind.DELETE_DOCUMENTS: Share(4, _at("reconcile rebuild", "load")),
    # `verify` proves that each row is there, and not what it holds.
    Kind.OVERWRITE_DOCUMENT: Share(4, _at("reconcile rebuild", "plan")),
}


def counts_of(shares: dict[Kind, Share], is_short: bool) -> dict[Kind, int]:
    return {kind: 1 if is_short else share.times for kind, share in shares.items()}


# Kinds that wait for a request which a run makes once.
AT_ONE_REQUEST = (Kind.KILL_AFTER_CREATE, Kind.KILL_BEFORE_SWAP, Kind.KILL_AFTER_SWAP)


@dataclass(eq=False)
class Fault:
    kind: Kind
    mode: str
    stage: str
    # The stage's fitting requests that pass before the fault strikes.
    spared: int
    # From 0 to 1: the length of a storm or a stall, or which of several ways the fault takes.
    size: float
    # Where it may strike instead.
    places: Sequence[Place] = ()
    moves: int = 0

    @property
    def modes(self) -> list[str]:
        return [place.mode for place in self.places]

    def move_to(self, mode: str, random: Random) -> None:
        """Its request never came, so it strikes in another run, and earlier each time."""
        self.mode, self.stage = self.places[self.modes.index(mode)]
        self.moves += 1
        self.spared = random.choice(_spared(self.kind, mode, self.stage)) // (2 * self.moves**3)


def deal(
    shares: dict[Kind, Share], counts: dict[Kind, int], rounds: int, random: Random
) -> list[list[Fault]]:
    """Each round's faults. Those of one kind are spread over the rounds and over its places."""
    dealt: list[list[Fault]] = [[] for _ in range(rounds)]
    for kind, count in counts.items():
        places, first_round = shares[kind].places, random.randrange(rounds)
        sizes = random.sample([(number + 0.5) / count for number in range(count)], count)
        for number, size in enumerate(sizes):
            mode, stage = places[number % len(places)]
            spared = random.choice(_spared(kind, mode, stage))
            # The second term keeps a mode from always meeting the same round.
            at = (first_round + number + number // rounds) % rounds
            dealt[at].append(Fault(kind, mode, stage, spared, size, places))
    return dealt


def _spared(kind: Kind, mode: str, stage: str) -> range:
    if kind in (*AT_ONE_REQUEST, *BREAKDOWNS):
        return range(1)
    if stage == "load" and mode != "sync":
        # A late kill shows best how much is redone, and a rebuild that is overtaken makes no more requests.
        return range(30 if kind in (Kind.KILL_LOAD, Kind.OTHER_REBUILD) else 2, 42)
    return range(2 if kind in (Kind.LOSE_ANSWER, Kind.REFUSE_WRITE) else 8)
