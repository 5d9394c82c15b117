"""What `init` needs of a database, beyond the session that the SQL source reads it with."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.scaffold.init.schema import Column, ForeignKey, Table, Type
from rowferry.sources.sql.dialects.base import Database, Origin

# A sampled value is cut to this many characters or bytes.
SAMPLED_LENGTH = 200


@dataclass(frozen=True)
class Log:
    """A server's log of changes."""

    # The job file's key that turns it on.
    key: str
    name: str
    # The settings and grants that stop it from being read, each with its remedy.
    obstacles: Sequence[str]
    # Whether they depend on the job's tables, and not on the server alone. Then the job file lists them.
    is_per_job: bool = False


class Dialect(ABC):
    db: Database
    name: str
    # The job's `source.type`, unless it is the default.
    source_type: str | None
    # The server's name for a time without a zone.
    wall_time: str

    def close(self) -> None:
        self.db.close()

    @abstractmethod
    def find(self, given: str) -> Table:
        """Return the table that the user means, or fail and say what there is."""

    @abstractmethod
    def spelt(self, table: Table) -> str:
        """Return the table's name as a job file writes it."""

    @abstractmethod
    def columns(self, schema: str) -> Iterator[Column]:
        """Yield the columns that the login may read, in each table's own order."""

    @abstractmethod
    def declared(self, table: Table) -> Mapping[str, str]:
        """Return the type of each column that the login may read, as `type_of` takes it."""

    @abstractmethod
    def type_of(self, declared: str) -> Type: ...

    @abstractmethod
    def foreign_keys(self, schema: str) -> Iterator[ForeignKey]:
        """Yield the declared keys of the schema's tables, and any known to lead to them from elsewhere."""

    @abstractmethod
    def server_zone(self) -> str:
        """Return the zone that an application's session has by default."""

    def hides_rows(self, table: Table) -> bool:
        """Return whether the server may keep some of the table's rows from this login."""
        return False

    @abstractmethod
    def log(self, root: Table, job: Job, include: Include) -> Log | None:
        """Return the log that the job could follow, or None if no log has the changes of its root."""

    @abstractmethod
    def literal(self, text: str) -> str: ...

    def one_of(self, expression: str, values: Iterable[str]) -> str:
        listed = list(map(self.literal, values))
        return f"{expression} = {listed[0]}" if len(listed) == 1 else f"{expression} IN ({', '.join(listed)})"

    def as_text(self, origin: Origin, column: str) -> str:
        """Return SQL for the column that can be compared with any text."""
        return self.db.quote(column)

    def caseless(self, text_expression: str) -> str:
        """Return SQL that equals a text in lower case, whatever its own case."""
        return text_expression

    def unpadded(self, origin: Origin, column: str) -> str | None:
        """Return SQL around `{}` that takes off the blanks, if the server sends the column padded."""
        return None

    @abstractmethod
    def decoded(self, column: str) -> str:
        """Return SQL that reads a binary column as UTF-8."""

    @abstractmethod
    def start_of(self, origin: Origin, column: str) -> str:
        """Return SQL for the column's first `SAMPLED_LENGTH` characters or bytes."""

    @abstractmethod
    def scrambled(self, expression: str) -> str:
        """Return SQL to order by, which mixes the values, and in the same way each time."""
