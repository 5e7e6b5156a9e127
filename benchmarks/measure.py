"""Measuring whole processes, side by side."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

Argv = Sequence[str | Path]
FABRICOPS = str(Path(sys.executable).with_name("fabricops"))


class Cost(NamedTuple):
    """CPU time covers the process and the children that it waited for; memory is that of the largest of them."""

    cpu_s: float
    wall_s: float
    peak_mb: float


class Row(NamedTuple):
    """One line of the results."""

    work: str
    measured: str
    target: str
    holds: bool


# A child starts with its parent's peak memory on record, so a small program stands between the two.
_TIME = ("/usr/bin/time", "--quiet", "--format=%M", "--output")


def cost(argv: Argv, statuses: Collection[int] = (0,), env: Mapping[str, str] | None = None) -> Cost:
    """Run a command once. Any other exit status is an error: a run that failed early would look fast."""
    with tempfile.NamedTemporaryFile("r") as memory, tempfile.TemporaryFile("w+") as said:
        started = time.perf_counter()
        command = [*_TIME, memory.name, *map(str, argv)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": said, "stderr": said}
        process = subprocess.Popen(command, env={**os.environ, **(env or {})}, **streams)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in statuses:
            said.seek(0)
            raise RuntimeError(f"{' '.join(map(str, argv))} exited with {process.returncode}:\n{said.read()[-2000:]}")
        return Cost(usage.ru_utime + usage.ru_stime, wall_s, int(memory.read().split()[-1]) * 1024 / 1e6)


def side_by_side(
    *commands: Argv, runs: int = 5, statuses: Collection[int] = (0,), env: Mapping[str, str] | None = None
) -> list[Cost]:
    """Each command's least cost over `runs` turns, taken in rotation, after one turn that warms the caches."""
    turns = [[cost(argv, statuses, env) for argv in commands] for _ in range(runs + 1)][1:]
    return [Cost(*map(min, zip(*costs, strict=True))) for costs in zip(*turns, strict=True)]


def seconds(value: float) -> str:
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.3g} s"


def at_most(work: str, ours: float, theirs: float, other: str, times: float) -> Row:
    """A row for a target of the form "at most N times that"."""
    measured = f"{seconds(ours)} against {seconds(theirs)}: {ours / theirs:.2f} times"
    return Row(work, measured, f"at most {times:g} times {other}", ours <= times * theirs)


def tenfold(work: str, large: Cost, small: Cost) -> Row:
    """A row for the same work at ten times the size."""
    time, memory = large.cpu_s / small.cpu_s, large.peak_mb / small.peak_mb
    measured = f"{time:.1f} times the time, {memory:.1f} times the memory"
    return Row(work, measured, "at most 12 times", max(time, memory) <= 12)


def with_all_memory(argv: Argv) -> tuple[Cost, float]:
    """Also the most MiB that the command's processes held together, by samples that count a shared page once."""
    most = 0.0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(cost, argv)
        while not wait([running], 0.5).done:
            most = max(most, sum(map(_share_kib, _descendants(os.getpid()))) / 1024)
    return running.result(), most


def _descendants(pid: int) -> Iterator[int]:
    with suppress(OSError):
        for file in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, file.read_text().split()):
                yield from (child, *_descendants(child))


def _share_kib(pid: int) -> int:
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0])
    return 0
