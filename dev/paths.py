"""Where the checkout keeps what it installs."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEV = (ROOT / ".dev").resolve()
CACHE = DEV / "cache"
PYTHON_PREFIX = DEV / "python"
PYTHON_BIN = PYTHON_PREFIX / "bin"
