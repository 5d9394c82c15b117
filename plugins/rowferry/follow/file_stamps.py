"""Tells when files have changed and come to rest, without reading them."""

from collections.abc import Collection
from pathlib import Path
from stat import S_ISDIR

# In seconds. A change counts when two checks in a row see the same, so that no half-written file is read.
CHECK_INTERVAL = 0.4


def stamp_of(path: Path) -> object:
    """Return a value that changes with the file, or with any file in the folder. None if there is none."""
    try:
        found = path.stat()
        if S_ISDIR(found.st_mode):
            inside = sorted(path.rglob("[!.]*"))
            return [(file, stamp_of(file)) for file in inside if file.is_file()]
    except (OSError, ValueError):
        return None
    # A copy may keep the modification time, and can't keep the time of the inode's change.
    return found.st_mtime_ns, found.st_ctime_ns, found.st_size


class Stamps:
    """The stamps that files had when they were first used. Any thread may add one."""

    def __init__(self) -> None:
        self._first: dict[Path, object] = {}
        self._changed: dict[Path, object] = {}

    def add(self, path: Path) -> None:
        if path not in self._first:
            self._first.setdefault(path, stamp_of(path))

    def have_changed(self) -> bool:
        """Tell whether a file has changed, and none has since the last call."""
        before, first = self._changed, self._first.copy()
        self._changed = {path: now for path, stamp in first.items() if (now := stamp_of(path)) != stamp}
        return bool(self._changed) and self._changed == before

    def excuse(self, paths: Collection[Path]) -> bool:
        """Take the change that `have_changed` saw as none, if it is of these files alone. Tell if it is."""
        if is_theirs := bool(self._changed) and self._changed.keys() <= {*paths}:
            self._first |= self._changed
        return is_theirs
