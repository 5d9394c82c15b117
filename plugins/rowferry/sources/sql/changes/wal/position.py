"""A position in the WAL, and its text."""

import msgspec

# Names the cluster, its timeline and the database. A slot and its positions outlive a change of none.
HISTORY = """(SELECT system_identifier FROM pg_control_system()) || '/'
    || left(pg_walfile_name(pg_current_wal_lsn()), 8) || '/' || current_database()"""


class WalPosition(msgspec.Struct, frozen=True):
    """A boundary between two records. Stored, so its keys must not change."""

    # The value of `HISTORY`.
    server: str
    lsn: int

    @property
    def label(self) -> str:
        return lsn_text(self.lsn)

    def is_ahead_of(self, other: "WalPosition") -> bool:
        return self.server == other.server and self.lsn > other.lsn


def lsn_text(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


def as_number(lsn_expression: str) -> str:
    """Return SQL that gives a pg_lsn as a whole number."""
    return f"({lsn_expression} - '0/0')::int8"
