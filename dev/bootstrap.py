"""Build .dev/python. Runs on the machine's own python3, so it uses the standard library alone."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from dev.paths import CACHE, DEV, PYTHON_BIN, PYTHON_PREFIX, ROOT

# PyPI has no Linux wheel of mysqlclient; conda-forge's build needs no compiler.
CONDA_PACKAGES = ("python=3.12", "mysqlclient", "uv")
INSTALLER = "py-rattler>=0.30,<0.31"
REQUIREMENTS = ("requirements.txt", "requirements-extras.txt", "requirements-dev.txt")


def run(*command: object, cwd: Path = ROOT, **env: str) -> None:
    words = [str(word) for word in command]
    if subprocess.run(words, cwd=cwd, env={**os.environ, **env}).returncode:
        sys.exit(f"Set-up stopped because this command failed: {' '.join(words)}")


def find_pip(scratch: Path) -> list[object]:
    if find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if find_spec("ensurepip"):
        run(sys.executable, "-m", "venv", scratch / "venv")
        return [scratch / "venv/bin/python", "-m", "pip"]
    if not shutil.which("apt-get"):
        sys.exit("This python3 has neither pip nor ensurepip. Install your system's python3-pip package.")
    # Debian's and Ubuntu's bare python3 has neither, but any user may download and unpack a package.
    run("apt-get", "download", "python3-pip-whl", cwd=scratch)
    run("dpkg-deb", "--extract", next(scratch.glob("*.deb")), scratch)
    return [sys.executable, next(scratch.rglob("pip-*.whl")) / "pip"]


def install_python() -> None:
    print("Installing Python into .dev/python", flush=True)
    with tempfile.TemporaryDirectory(dir=DEV) as scratch:
        library = f"{scratch}/library"
        pip = find_pip(Path(scratch))
        options = ("--quiet", "--no-cache-dir", "--only-binary=:all:", f"--target={library}")
        run(*pip, "install", *options, INSTALLER, PIP_ROOT_USER_ACTION="ignore")
        run(sys.executable, "-m", "dev.conda", PYTHON_PREFIX, *CONDA_PACKAGES, PYTHONPATH=library)
    # Otherwise a wheel such as PyArrow loads the system's, which is too old for conda-forge's MySQL client.
    site = next(PYTHON_PREFIX.glob("lib/python3.1?/site-packages"))
    cxx = str(PYTHON_PREFIX / "lib/libstdc++.so.6")
    (site / "libstdcxx.pth").write_text(f"import ctypes; ctypes.CDLL({cxx!r})\n")


def install_requirements() -> None:
    print(f"Installing {', '.join(REQUIREMENTS)}", flush=True)
    run(
        *(PYTHON_BIN / "uv", "pip", "install", "--quiet", "--compile-bytecode"),
        f"--python={PYTHON_BIN / 'python'}",
        f"--cache-dir={CACHE / 'uv'}",
        *(f"--requirement={name}" for name in REQUIREMENTS),
    )


def main() -> None:
    DEV.mkdir(exist_ok=True)
    steps = (
        (install_python, "packages.stamp", " ".join(CONDA_PACKAGES)),
        (install_requirements, "requirements.stamp", "".join((ROOT / n).read_text() for n in REQUIREMENTS)),
    )
    with (DEV / "setup.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for install, stamp_name, wanted in steps:
            stamp = PYTHON_PREFIX / stamp_name
            if not stamp.exists() or stamp.read_text() != wanted:
                install()
                stamp.write_text(wanted)
        # As pip would. Where PYTHONDONTWRITEBYTECODE is set, each command and task would compile it anew.
        run(PYTHON_BIN / "python", "-m", "compileall", "-q", "plugins/rowferry")


if __name__ == "__main__":
    main()
