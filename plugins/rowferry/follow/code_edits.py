"""Detects edits to loaded Python code, which only a new process can run."""

import sys
import threading
import time
from pathlib import Path

from xxhash import xxh3_64_intdigest

from rowferry.core.code_versions import why_code_is_new
from rowferry.core.context import JobContext
from rowferry.errors import StartOverError
from rowferry.follow.file_stamps import stamp_of
from rowferry.state.records import Generation
from rowferry.transform.step_code import is_library, step_files


class CodeEdits:
    """Watches `files`, Rowferry, the steps' code and packages, and each loaded module that is of no library.

    `since` is a time, by the wall clock, before the project's modules were imported.
    """

    def __init__(self, since: float, *files: Path) -> None:
        self._packages = {"rowferry"}
        self._modules: set[str] = set()
        self._files: dict[Path, tuple[object, int | None]] = {}
        self._edited: dict[Path, object] = {}
        self._scanned_at = since
        self._lock = threading.Lock()
        # The file that was edited, once the edit has come to rest.
        self.edited: Path | None = None
        for path in files:
            self._add(path)
        self.check()

    @property
    def is_unsettled(self) -> bool:
        """Whether the last check saw an edit, which may still be under way."""
        return bool(self._edited)

    def add_package(self, name: str) -> None:
        """Watch a package even if it is installed as a library."""
        with self._lock:
            if name not in self._packages:
                self._packages.add(name)
                self._modules.clear()

    def check(self) -> None:
        with self._lock:
            self._add_new_modules()
            before, self._edited = self._edited, {}
            for path, (stamp, digest) in self._files.items():
                if (now := stamp_of(path)) == stamp:
                    continue
                if digest is not None and digest == _digest_of(path):
                    self._files[path] = now, digest
                else:
                    self._edited[path] = now
            if self._edited and self._edited == before:
                self.edited = next(iter(self._edited))

    def _add_new_modules(self) -> None:
        began, modules = time.time(), sys.modules.copy()
        for name in modules.keys() - self._modules:
            # A lazy module would run code for `getattr`.
            file = getattr(modules[name], "__dict__", {}).get("__file__")
            is_ours = name.partition(".")[0] in self._packages
            if isinstance(file, str) and (is_ours or not is_library(file)):
                self._add(Path(file))
        for path in step_files():
            self._add(path)
        self._modules, self._scanned_at = set(modules), began

    def _add(self, path: Path) -> None:
        if path in self._files or not path.is_file():
            return
        self._files[path] = stamp_of(path), _digest_of(path)
        # It is not known whether a file that changed since the last check was imported before or after that.
        if self._scanned_at < path.stat().st_ctime <= time.time():
            self._files[path] = object(), None


def refuse_old_code(ctx: JobContext, live: Generation) -> None:
    """Stop a process that has yet to restart for new code, once a run has begun to deliver that."""
    if (
        live.position
        and why_code_is_new(ctx, live.position)
        and ctx.step_code() != ctx.step_code(on_disk=True)
    ):
        raise StartOverError("This follower has loaded older Python code than is on disk. Start it again.")


def _digest_of(path: Path) -> int | None:
    try:
        return xxh3_64_intdigest(path.read_bytes())
    except OSError:
        return None
