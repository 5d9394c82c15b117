"""Stores a job's state in Airflow's Variables, or in files where there is no metadata database."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from rowferry.airflow.compat import read_variable, team_argument
from rowferry.airflow.supervisor import one_at_a_time
from rowferry.errors import PermanentError, TransientError, with_retries

T = TypeVar("T")

_DESCRIPTION = "Kept by Rowferry. If it is deleted, the job's next run compares every row."


class TaskVariables:
    def get(self, key: str) -> str | None:
        return _ask_airflow(lambda: read_variable(key))

    def put(self, key: str, text: str) -> None:
        from airflow.sdk import Variable

        _ask_airflow(lambda: Variable.set(key, text, _DESCRIPTION))


def _ask_airflow(request: Callable[[], T]) -> T:
    from airflow.sdk.exceptions import AirflowRuntimeError

    def attempt() -> T:
        try:
            with one_at_a_time:
                return request()
        except AirflowRuntimeError as error:
            raise TransientError(
                f"Can't reach the job's state in Airflow's Variables: {error}. Check the API server."
            ) from None

    return with_retries(attempt)


@dataclass(frozen=True)
class DatabaseVariables:
    """Airflow's Variables, read straight from its database, for the API server and the command line."""

    team: str | None = None

    def get(self, key: str) -> str | None:
        from airflow.secrets.metastore import MetastoreBackend

        with explained():
            return MetastoreBackend().get_variable(key, **team_argument(self.team))

    def put(self, key: str, text: str) -> None:
        from airflow.models import Variable

        with explained():
            Variable.set(key, text, _DESCRIPTION, **team_argument(self.team))


@dataclass(frozen=True)
class FileVariables:
    """Variables as files, for the command line on a machine that has no metadata database."""

    folder: Path

    def get(self, key: str) -> str | None:
        path = self.folder / quote(key, safe="")
        return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else None

    def put(self, key: str, text: str) -> None:
        draft = self.folder / f".{os.getpid()}.{threading.get_ident()}"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            draft.write_text(text, encoding="utf-8")
            draft.replace(self.folder / quote(key, safe=""))
        except OSError as error:
            raise PermanentError(
                f"Can't keep the job's state in {self.folder}: {error.strerror}. Set AIRFLOW_HOME to a "
                "folder that you may write to."
            ) from None


@contextmanager
def explained(what: str = "the job's state") -> Iterator[None]:
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except SQLAlchemyError as error:
        cause = str(getattr(error, "orig", None) or type(error).__name__).strip()
        raise TransientError(
            f"Can't reach {what} in Airflow's database: {cause}. Check that the database is up, "
            "and that `airflow db migrate` has run."
        ) from None
