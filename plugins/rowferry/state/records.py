"""What is stored with a generation: its state, and apart from that its position.

The state changes when a generation is made or goes live. The position changes with every run, and an older
one only repeats work, so storing it needs no lock.
"""

from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

import msgspec
from msgspec import Struct

from rowferry.model.modes import Mode
from rowferry.model.source_identity import Origins
from rowferry.model.stats import AuditStats
from rowferry.util.json_text import to_json

FORMAT = 2
# The definition of a generation whose state was lost.
UNKNOWN = ""
# A follower without a heartbeat for this long has died.
FOLLOWER_SILENCE = timedelta(seconds=25)


class Outcome(Struct, kw_only=True):
    """What a successful run did."""

    mode: Mode
    run: str
    generation: str
    finished_at: datetime
    seconds: float
    splits: int
    total: AuditStats
    # Whether the run left its generation held, so that readers see nothing of it.
    is_held: bool = False
    # Why a generation went live without being caught up, and what may be stale. Sentences.
    stale: str | None = None

    def in_full(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self) | {"total": self.total.in_full()}


class FailedRun(Struct, kw_only=True):
    """A failed run that no later one has made good. It is stored apart from the state and the position."""

    # The mode that was asked for.
    mode: Mode
    failed_at: datetime
    error: str


class Lease(Struct):
    """A run's claim on the source's log, which its server then keeps."""

    taken_at: datetime
    # The source's position from which the run may read. None for all that is still there.
    after: Any = None


class RolledBack(Struct):
    """The generation that a rollback left."""

    generation: str
    definition: str


class Hold(Struct):
    """Why a complete generation has not been made live."""

    at: datetime
    # One sentence for each of target.checks that failed. Empty if the run was asked to hold.
    failed_checks: list[str] = []
    # Whether its rebuild was allowed to have far fewer documents than the live generation.
    may_shrink: bool = False


class InitialCounts(Struct):
    """How many documents a shared target held under the job's ids before the job wrote to it."""

    own: int
    unowned: int


class Leftovers(Struct):
    """Documents of an earlier loader that have no row, and an id that the job could give."""

    count: int
    sample: list[str]


class State(Struct, kw_only=True):
    """Whose a generation is, and how it was built."""

    owner: str
    # The definition's hash, and the parts that it covers. Format 1 kept no parts.
    definition: str
    described: dict[str, str] = {}
    created_at: datetime
    # The run and the plan that built the generation.
    built_by: str
    token: str
    # When it was last made live. None while it is incomplete or held.
    published_at: datetime | None = None
    # Whether its rebuild was asked to hold it.
    is_to_be_held: bool = False
    # Set while it is complete, and waits for the mode promote. It has a position then.
    held: Hold | None = None
    previous: str | None = None
    undone: RolledBack | None = None
    # Indexes that Rowferry did not make and whose name this generation takes over, with their alias options.
    takes_from: dict[str, dict[str, Any]] = {}
    # In a shared target, the guard's baseline until a run has succeeded.
    found: InitialCounts | None = None
    # In a shared index, the shapes of the ids that the job has written, with the current one last.
    id_shapes: list[str] = []
    # The jobs whose ids it has taken over under the current shape.
    overruled: list[str] = []

    def to_json(self, position: "Position | None" = None) -> bytes:
        """Encode the state. A generation that is written only once may keep its position inside."""
        return to_json({"format": FORMAT, **msgspec.structs.asdict(self), "position": position})


def unknown_state(owner: str, made: datetime) -> State:
    """Return a stand-in state for a complete index whose state is lost, or that never had one."""
    return State(owner=owner, definition=UNKNOWN, created_at=made, published_at=made, built_by="", token="")


class SlowCursor(Struct):
    """How far the follower's slow lane has come in the work that begins at the stored position."""

    # That position's time. A run that stores another one voids the cursor.
    as_of: datetime
    # The source's position at which that work ends.
    until: Any
    # Its keys up to this one are mended, but for the ids that wait for the guard.
    key: list[str]
    waiting_ids: list[str] = []


class Follower(Struct):
    """The follower's last heartbeat. These are facts, and `inspect/health.py` judges them."""

    seen_at: datetime
    # How old the oldest commit was then that had not been delivered, with the lag of a replica.
    lag_seconds: float
    # Why it skipped some changes, which wait for a run that visits every key. A clause.
    gap: str | None = msgspec.field(default=None, name="lapse")
    # The error that keeps coming, or that ended it.
    failure: str | None = None
    # The next three are sentences that give a reason and the way out.
    # Why it can't deliver some or all changes now, as when a server is down.
    blocked: str | None = None
    # Why it builds documents under another definition than that of the job's files.
    outdated: str | None = None
    # Why the guard holds deletions.
    held: str | None = None
    # Whether it ended because it was asked to.
    has_stopped: bool = False
    # About how many documents wait in the slow lane.
    queued: int = 0
    cursor: SlowCursor | None = None
    # Why the slow lane pauses between its pages, and the way out.
    throttled: str | None = None

    @property
    def is_recent(self) -> bool:
        return datetime.now(UTC) - self.seen_at < FOLLOWER_SILENCE

    @property
    def is_running(self) -> bool:
        return self.is_recent and not (self.has_stopped or self.failure)


class Position(Struct, kw_only=True):
    """How far a generation has come, and what its last run left."""

    # Everything that the source held at this position is in the generation. None if that is not known.
    source: Any = None
    # When that position was taken, and from which databases. Earlier releases stored `origin` instead.
    as_of: datetime
    # How far the source was then behind its primary, in seconds. None if a replica could not tell.
    replica_lag: float | None = 0.0
    origins: Origins | None = None
    origin: list[str] = []
    reconciled_at: datetime
    # How long the run took that began then.
    reconcile_seconds: float = 0.0
    # What the last successful run left, which the guard protects.
    documents: int | None = None
    filled_children: list[str] | None = None
    # With fewer documents than this, or no list of these rejects, something else has removed them.
    at_least: int = 0
    rejects: int = 0
    # The plan that last wrote to the generation.
    token: str
    outcome: Outcome | None = None
    # Changes that no sync sees, in words.
    unseen: list[str] = []
    # Changes that make a sync visit every key, in words.
    untraced: list[str] = []
    # Whether a step has dropped a record since every key was last visited, or in that run.
    has_dropped: bool = False
    follower: Follower | None = None
    leftovers: Leftovers | None = None
    # The definition of the run that stored it. In place, the position is void under another definition.
    definition: str | None = None
    # The code of the Python steps that built the documents, as `core/code_versions.py` describes it.
    code: dict[str, str] = {}
    # Each run that updates the generation raises it, and a heartbeat keeps it.
    revision: int = 0
    # False if an earlier release wrote the documents, some of whose values this one corrects.
    has_corrected_values: bool = False
    # What tells whether a shared index is still the same: its addresses, and the engine's versions of the
    # documents that were written last.
    addresses: list[str] = []
    witnesses: dict[str, int] = {}

    def to_json(self) -> bytes:
        return to_json(self)

    def with_origins_of(self, live: "Generation | None") -> "Position":
        """Take the live generation's later origins, so that failovers need no second proof."""
        later = live.position.origins if live and live.position else None
        is_followed = self.origins and later and self.origins.is_followed_by(later)
        return msgspec.structs.replace(self, origins=later) if is_followed else self


class IndexFault(StrEnum):
    CLOSED = "closed"
    UNREADABLE = "blocked for reading"
    READ_ONLY = "read-only"


class Generation(Struct):
    """What a target holds, with its records. A target that is written in place has only the live one."""

    name: str
    state: State
    position: Position | None = None
    fault: IndexFault | None = None

    @property
    def is_readable(self) -> bool:
        return self.fault in (None, IndexFault.READ_ONLY)

    @property
    def failed_checks(self) -> list[str]:
        return self.state.held.failed_checks if self.state.held else []

    def kept(self) -> set[str]:
        """Name what pruning spares while this one is live: itself, and its neighbours for a rollback."""
        undone = self.state.undone
        return {name for name in (self.name, self.state.previous, undone and undone.generation) if name}
