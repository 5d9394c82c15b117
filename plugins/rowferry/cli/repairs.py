"""Gets a follower in a terminal the runs that it needs, as child processes that read the job from disk."""

import contextlib
import os
import subprocess
import sys
import threading

from rowferry.cli import output
from rowferry.errors import TransientError
from rowferry.follow.host import MAX_REPAIRS
from rowferry.job.include import Include

NICENESS = 10
# How long a run may take to remove its unfinished generation.
GRACE_SECONDS = 10.0
_ERROR = "Error: "


class ChildRuns:
    def __init__(self, include: Include) -> None:
        self._include = include
        self._slots = threading.BoundedSemaphore(MAX_REPAIRS)
        self._lock = threading.Lock()
        self._children: list[subprocess.Popen[str]] = []
        self._is_stopped = False

    def run(self, job: str) -> None:
        """Run the job in mode auto, and wait. Raise its error, unless it failed only for its rejects."""
        with self._slots:
            if not (child := self._start(job)):
                return
            with child:
                message = _relay(job, child)
        if child.returncode and not self._is_stopped:
            raise TransientError(message or f"`rowferry run {job}` ended with the code {child.returncode}.")

    def stop(self) -> None:
        """Ask the runs to end, and start no more."""
        with self._lock:
            if not self._is_stopped:
                self._is_stopped = True
                for child in self._children:
                    child.terminate()

    def close(self) -> None:
        self.stop()
        for child in self._children:
            try:
                child.wait(GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()

    def _start(self, job: str) -> subprocess.Popen[str] | None:
        options = ["--include", str(self._include.folder), "--pass-with-rejects"]
        with self._lock:
            if self._is_stopped:
                return None
            # In a group of its own it gets no Ctrl-C, after which `stop` would interrupt its clean-up.
            child = subprocess.Popen(
                [sys.executable, "-m", "rowferry", "run", *options, "--", job],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=os.environ | {"TTY_COMPATIBLE": "0"},
                text=True,
                errors="replace",
                process_group=0,
            )
            self._children = [*(one for one in self._children if one.returncode is None), child]
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, child.pid, os.getpriority(os.PRIO_PROCESS, 0) + NICENESS)
        return child


def _relay(job: str, child: subprocess.Popen[str]) -> str:
    """Show the run's log until it ends, and return its error message."""
    message = ""
    for line in child.stderr or ():
        if message or line.startswith(_ERROR):
            message += line
        else:
            output.err.print(output.printable(f"{job}: {line.rstrip()}"))
    return message.removeprefix(_ERROR).removeprefix(f"Job '{job}': ").strip()
