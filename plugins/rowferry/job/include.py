"""The include folder: job files, and the SQL, schemas and Python that they name."""

import os
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rowferry.errors import USERS_FAILURES, PermanentError
from rowferry.job.sql_text import SQL_TOKEN

MAX_FILE_BYTES = 1_000_000
_JOB_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Include:
    folder: Path

    @classmethod
    def find(cls, default: Path) -> "Include":
        return cls(Path(os.environ.get("ROWFERRY_INCLUDE") or default).resolve())

    def job_files(self) -> dict[str, list[Path]]:
        """Return the job files by job name. The loader refuses a name that has several."""
        files: dict[str, list[Path]] = {}
        for path in sorted((self.folder / "jobs").glob("[!.]*")):
            if path.suffix.lower() in _JOB_SUFFIXES:
                files.setdefault(path.stem, []).append(path)
        return files

    def path(self, name: str) -> Path:
        """Return the path of a file or folder that shapes documents. A follower watches what is asked for."""
        return self.folder / name

    def sql(self, name: str) -> str:
        """Return the one statement in a SQL file, without the semicolon that ends it."""
        path = self.path(os.path.join("sql", name))
        text = read_text(path)
        end, has_code = None, False
        for token in SQL_TOKEN.finditer(text):
            if token["unclosed"]:
                line = text.count("\n", 0, token.start()) + 1
                raise PermanentError(
                    f"{path}, line {line}: the comment that starts here has no '*/'. Add it."
                )
            if token[0] == ";":
                end = token.start() if end is None else end
            elif not token["comment"]:
                if end is not None:
                    raise PermanentError(f"{path} holds more than one statement. Keep one SELECT in it.")
                has_code = True
        if not has_code:
            raise PermanentError(f"{path} holds no statement. Write one SELECT in it.")
        return text[:end].strip()

    def function(self, import_path: str) -> Callable[..., Any]:
        """Import a user's `module:function`, from Python's path or from this folder."""
        if str(self.folder) not in sys.path:
            sys.path.append(str(self.folder))
        try:
            function: Callable[..., Any] = pkgutil.resolve_name(import_path)
        except USERS_FAILURES as error:
            raise PermanentError(
                f"Can't import '{import_path}' ({type(error).__name__}: {error}). Check the name, and put "
                f"the module in {self.folder}, dags/ or plugins/."
            ) from error
        return function


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise PermanentError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes. Make it smaller.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise PermanentError(
            f"Can't read {path}: {error.strerror}. Create it, or correct the name."
        ) from None
    except UnicodeDecodeError as error:
        raise PermanentError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
