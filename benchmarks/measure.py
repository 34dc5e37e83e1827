"""Timing calls and commands, and printing rows as docs/speed.md has them."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass

# A child inherits its parent's peak memory, so commands are started from a small interpreter.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
seconds = time.perf_counter() - start
print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float | None = None


def timed(call, repeats=3):
    """The best of `repeats` calls. The first also pays for compiling, unless it is the only one."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return Cost(min(times))


def process(*arguments, python=sys.executable, repeats=1, before=lambda: None):
    """A whole Python process, start-up included."""
    runs = []
    for _ in range(repeats):
        before()
        line = [sys.executable, "-S", "-c", _LAUNCHER, python, *map(str, arguments)]
        runs.append(json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout))
    seconds, peak = min(runs)
    return Cost(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3))


def ucrg_command(*arguments, **options):
    return process("-m", "ucrg", *arguments, **options)


def heading(title):
    print(f"\n### {title}\n\n| Job | ucrg | Memory | Baseline | Its time | Speed-up |")
    print("|---|--:|--:|---|--:|--:|", flush=True)


def row(job, ours, baseline="", theirs=None):
    memory = f"{ours.megabytes:,.0f} MB" if ours.megabytes else ""
    rival = f"{_time(theirs)} | {theirs.seconds / ours.seconds:.2f}×" if theirs else " | "
    print(f"| {job} | {_time(ours)} | {memory} | {baseline} | {rival} |", flush=True)


def _time(cost):
    return f"{1000 * cost.seconds:.3g} ms" if cost.seconds < 0.9995 else f"{cost.seconds:.3g} s"


def count(points):
    return f"{points / 1e6:g} M" if points >= 1e6 else f"{points:,}"
