"""Whole programs: `rowferry`, and the baselines that are programs. One that ends is timed to its exit."""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import psutil
import yaml

from benchmarks.cpu import used_by
from benchmarks.jobs import INCLUDE, BenchJob
from benchmarks.results import BenchmarkError, Measurement
from dev.paths import ROOT
from dev.stack.commands import tail

# Rare, since each look takes CPU from the program.
POLL_SECONDS = 0.5
STOP_SECONDS = 20

Fields = dict[str, Any]


class Timed(NamedTuple):
    seconds: float
    # Of its largest process.
    peak_mb: float
    cpu_seconds: float
    output: str

    def named(self, name: str, rows: int, **more: Any) -> Measurement:
        return Measurement(name, rows, [self.seconds], self.peak_mb, **more)


@dataclass
class Running:
    """A program that goes on until it is stopped."""

    process: psutil.Popen
    log: Path

    def check(self) -> None:
        if self.process.poll() is not None:
            raise BenchmarkError(f"The program ended. The end of {self.log}:\n{tail(self.log.read_text())}")

    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def cpu_seconds(self) -> dict[str, float]:
        """Return what the program has used, and apart from that its children, ended or not."""
        times = self.process.cpu_times()
        ended = times.children_user + times.children_system
        children = sum(used_by(child, with_ended_children=True) for child in self.processes()[1:])
        return {"cpu_follower": times.user + times.system, "cpu_children": ended + children}

    def peak_mb(self) -> float:
        """Return the sum of the peaks of its processes that run now."""
        return sum(peak_mb(process.pid) for process in self.processes())


@contextmanager
def running(command: Sequence[str], env: Mapping[str, str], log: Path) -> Iterator[Running]:
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w") as output, psutil.Popen(command, env=env, stdout=output, stderr=output) as process:
        program = Running(process, log)
        try:
            yield program
            program.check()
        finally:
            if process.poll() is None:
                family = program.processes()
                process.terminate()
                with suppress(psutil.TimeoutExpired):
                    process.wait(STOP_SECONDS)
                for left in family:
                    with suppress(psutil.NoSuchProcess):
                        left.kill()


@contextmanager
def following(jobs: Sequence[BenchJob], folder: Path) -> Iterator[Running]:
    """Run `rowferry follow` for jobs that share their connections. Its log is kept in the folder."""
    definitions = {job.name: job.definition() for job in jobs}
    with _include(definitions) as include, _environment(jobs[0].connections()) as env:
        command = [sys.executable, "-m", "rowferry", "follow", *definitions, "--include", include]
        with running(command, env, folder / f"{jobs[0].name}.log") as program:
            yield program


def rowferry(
    job: Fields | None,
    connections: dict[str, Fields],
    *options: str,
    name: str = "bench",
    command: str = "run",
    exits: int = 0,
    home: str | None = None,
) -> Timed:
    """Run a command for a job, or `init` for none.

    `home` keeps the state of a job in place from one command to the next.
    """
    with _include({name: job} if job else {}) as include:
        return _timed(["rowferry", command, name, "--include", include, *options], connections, exits, home)


def baseline(name: str, *arguments: object, **connections: Fields) -> Timed:
    return _timed([f"benchmarks.baselines.{name}", *map(str, arguments)], connections)


@contextmanager
def _include(jobs: Mapping[str, Fields]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as include:
        for shipped in (each for each in INCLUDE.iterdir() if each.name != "jobs"):
            Path(include, shipped.name).symlink_to(shipped)
        Path(include, "jobs").mkdir()
        for name, job in jobs.items():
            Path(include, f"jobs/{name}.yaml").write_text(yaml.safe_dump(job, sort_keys=False))
        yield include


@contextmanager
def _environment(connections: dict[str, Fields], home: str | None = None) -> Iterator[dict[str, str]]:
    with nullcontext(home) if home else tempfile.TemporaryDirectory() as home:
        env = {f"AIRFLOW_CONN_{id.upper()}": json.dumps(to) for id, to in connections.items()}
        env |= {"AIRFLOW_HOME": home, "PYTHONPATH": os.pathsep.join([str(ROOT / "plugins"), str(ROOT)])}
        yield os.environ | env


def _timed(
    module_and_arguments: list[str], connections: dict[str, Fields], exits: int = 0, home: str | None = None
) -> Timed:
    with _environment(connections, home) as env:
        return timed([sys.executable, "-m", *module_and_arguments], env, exits)


def timed(command: Sequence[str], env: Mapping[str, str], exits: int = 0) -> Timed:
    with ThreadPoolExecutor(1) as watcher:
        ended, used, began = Event(), _cpu_of_children(), time.perf_counter()
        with subprocess.Popen(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as program:
            peak = watcher.submit(_largest_peak, psutil.Process(program.pid), ended)
            try:
                output, errors = program.communicate()
            finally:
                ended.set()
        seconds = time.perf_counter() - began
    if program.returncode != exits:
        raise BenchmarkError(f"{' '.join(command)} failed.\n{output}\n{errors}")
    return Timed(seconds, peak.result(), _cpu_of_children() - used, output)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _largest_peak(program: psutil.Process, ended: Event) -> float:
    largest = 0.0
    while not ended.wait(POLL_SECONDS):
        with suppress(psutil.NoSuchProcess, OSError):
            for process in (program, *program.children(recursive=True)):
                largest = max(largest, peak_mb(process.pid))
    return largest


def peak_mb(pid: int) -> float:
    """0 for a process that has ended."""
    # Not getrusage, whose peak starts at that of the parent process.
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes[1]) * 1024 / 1e6 if kilobytes else 0
