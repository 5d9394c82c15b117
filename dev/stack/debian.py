"""Programs that conda-forge lacks, unpacked from Debian's packages. That needs no privileges."""

import shutil
import subprocess
from collections.abc import Sequence

from filelock import FileLock

from dev.stack.errors import StackError
from dev.stack.service import prefix


def program(name: str, packages: Sequence[str]) -> str:
    """Return the program on the PATH, or else from those of the packages that this release has."""
    if found := shutil.which(name):
        return found
    home = prefix(name)
    folders = f"{home}/usr/bin:{home}/usr/sbin"
    with FileLock(home / "install.lock"):
        if not shutil.which(name, path=folders) and shutil.which("apt-get"):
            for package in packages:
                subprocess.run(["apt-get", "download", package], cwd=home, check=False)
            for file in sorted(home.glob("*.deb")):
                subprocess.run(["dpkg", "--extract", file, home], check=True)
    if found := shutil.which(name, path=folders):
        return found
    raise StackError(f"Could not get {name} from Debian's packages. Install it, and put it on the PATH.")
