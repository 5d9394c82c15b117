"""One-off commands, and the progress lines around them."""

import os
import subprocess
import sys
from collections.abc import Mapping

from dev.paths import ROOT
from dev.stack.errors import StackError
from dev.stack.service import Command

TAIL_LINES = 30


def say(message: str) -> None:
    sys.stderr.write(f"{message}\n")  # one write, so that lines from several threads stay whole
    sys.stderr.flush()


def tail(text: str) -> str:
    return "\n".join(text.splitlines()[-TAIL_LINES:])


def run(command: Command, env: Mapping[str, str] = os.environ) -> None:
    """Run a command quietly; its output is shown only if it fails."""
    result = subprocess.run(
        command, cwd=ROOT, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )
    if result.returncode:
        raise StackError(f"This command failed: {' '.join(map(str, command))}\n{tail(result.stdout)}")
