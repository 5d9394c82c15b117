"""Which faults there are, and the seeded order in which they strike."""

from dataclasses import dataclass
from enum import StrEnum
from random import Random

MODES = ("rebuild", "sync", "reconcile")
STAGES = ("plan", "load", "verify", "publish")


class Kind(StrEnum):
    KILL_PLAN = "plan killed"
    KILL_AFTER_CREATE = "plan killed while it makes the generation"
    KILL_LOAD = "load killed"
    KILL_VERIFY = "verify killed"
    KILL_PUBLISH = "publish killed"
    KILL_AFTER_SWAP = "publish killed between the swap and the state"
    KILL_CONNECTIONS = "MySQL connections killed"
    RESTART_MYSQL = "MySQL restarted"
    RESTART_ENGINE = "engine restarted"
    STORM_429 = "storm of 429"
    STORM_503 = "storm of 503"
    STALL = "stall"
    LOSE_ANSWER = "answer lost after the write"
    READ_ONLY = "index turned read-only"


# For each engine.
FULL = {
    **dict.fromkeys(Kind, 3),
    **dict.fromkeys((Kind.KILL_LOAD, Kind.KILL_CONNECTIONS, Kind.STORM_429, Kind.STORM_503), 5),
    **dict.fromkeys((Kind.RESTART_MYSQL, Kind.RESTART_ENGINE), 1),
    Kind.STALL: 5,
    Kind.LOSE_ANSWER: 8,
}
SHORT = dict.fromkeys(Kind, 1)

_ONLY_IN_REBUILDS = (Kind.KILL_AFTER_CREATE, Kind.KILL_AFTER_SWAP)
_STAGE = {
    **dict.fromkeys((Kind.KILL_PLAN, Kind.KILL_AFTER_CREATE), "plan"),
    **dict.fromkeys((Kind.KILL_LOAD, Kind.KILL_CONNECTIONS, Kind.RESTART_MYSQL, Kind.READ_ONLY), "load"),
    Kind.KILL_VERIFY: "verify",
    **dict.fromkeys((Kind.KILL_PUBLISH, Kind.KILL_AFTER_SWAP), "publish"),
}
# Kinds that wait for a request of one sort, of which a stage may make very few.
_CHOOSY = (*_ONLY_IN_REBUILDS, Kind.LOSE_ANSWER, Kind.READ_ONLY)


@dataclass(eq=False)
class Fault:
    kind: Kind
    mode: str
    stage: str
    # The stage's fitting requests that pass before the fault strikes.
    spared: int
    # From 0 to 1: the length of a storm or a stall, or which of two ways the fault takes.
    size: float


def deal(counts: dict[Kind, int], rounds: int, random: Random) -> list[list[Fault]]:
    """Each round's faults. Those of one kind are spread over the rounds and, where they can be, the modes."""
    dealt: list[list[Fault]] = [[] for _ in range(rounds)]
    for kind, count in counts.items():
        first_round, first_mode = random.randrange(rounds), random.randrange(len(MODES))
        for number in range(count):
            mode = MODES[(first_mode + number + number // rounds) % len(MODES)]
            # A killed rebuild shows best how much is redone.
            if kind in _ONLY_IN_REBUILDS or (kind is Kind.KILL_LOAD and number % 2 == 0):
                mode = "rebuild"
            stage = _STAGE.get(kind) or random.choice((*STAGES, "load", "load"))
            spared = random.choice(_spared(kind, mode, stage))
            size = (number + 0.5) / count
            dealt[(first_round + number) % rounds].append(Fault(kind, mode, stage, spared, size))
    return dealt


def _spared(kind: Kind, mode: str, stage: str) -> range:
    if (mode, stage) == ("rebuild", "load"):
        return range(20 if kind is Kind.KILL_LOAD else 2, 32)
    if kind in _CHOOSY:
        return range(1 if kind in _ONLY_IN_REBUILDS else 2)
    return range(3 if stage == "verify" else 6)
