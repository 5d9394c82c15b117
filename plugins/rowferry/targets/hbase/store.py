"""The state store in the HBase table `rowferry_state`: a row for a job's state, and one for its rejects."""

from collections.abc import Mapping

from rowferry.connectors.hbase import HBase
from rowferry.state.store import JOB, MAX_REJECTS, POSITION, STATE_STORE
from rowferry.targets.hbase.written_names import forget_earlier_names

FAMILY = "s"


def state_table_of(table: str) -> str:
    """Return the state table's name. It is in the same namespace, since rights are granted by namespace."""
    namespace, colon, _ = table.rpartition(":")
    return f"{namespace}{colon}{STATE_STORE}"


class HBaseStore:
    max_rejects = MAX_REJECTS

    def __init__(self, hbase: HBase, job: str, table: str) -> None:
        self._hbase = hbase
        self._table = table
        self._state_table = state_table_of(table)
        self._row, self._rejects_row = f"{table}/{job}".encode(), f"{table}/{job}/rejects".encode()

    def read(self) -> Mapping[str, bytes]:
        return self._read(self._row)

    def read_run_records(self) -> Mapping[str, bytes]:
        return self.read()

    def write(self, slots: Mapping[str, bytes | None]) -> None:
        self._write(self._row, slots)
        if position := slots.get(POSITION):
            forget_earlier_names(self, position)

    def read_job(self) -> bytes | None:
        return self.read().get(JOB)

    def read_rejects(self) -> dict[str, bytes]:
        return self._read(self._rejects_row)

    def write_rejects(self, entries: Mapping[str, bytes | None]) -> None:
        self._write(self._rejects_row, entries)

    def clear(self) -> None:
        self._hbase.change(
            self._state_table, [(row, {FAMILY.encode(): None}) for row in (self._row, self._rejects_row)]
        )

    def _read(self, row: bytes) -> dict[str, bytes]:
        if not (self._hbase.has_table(self._table) and self._hbase.has_table(self._state_table)):
            return {}
        cells = self._hbase.row(self._state_table, row)
        return {column.decode().partition(":")[2]: value for column, value in cells.items()}

    def _write(self, row: bytes, texts: Mapping[str, bytes | None]) -> None:
        cells = {f"{FAMILY}:{name}".encode(): text for name, text in texts.items()}
        self._hbase.change(self._state_table, [(row, cells)])
