"""What a run does."""

from enum import StrEnum


class Mode(StrEnum):
    AUTO = "auto"
    REBUILD = "rebuild"
    SYNC = "sync"
    RECONCILE = "reconcile"
    AUDIT = "audit"
    PROMOTE = "promote"
    ROLLBACK = "rollback"


# The modes that move the alias to a generation that exists already.
SWITCHES = frozenset({Mode.PROMOTE, Mode.ROLLBACK})
