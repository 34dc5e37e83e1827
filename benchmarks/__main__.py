"""Time every command, method and format beside its baseline, and print Markdown tables."""

import argparse
import compileall

import ucrg
from benchmarks import data, files, in_memory, jobs, page, surveys

GROUPS = {
    group.__name__: group
    for group in (
        *(surveys.apply, surveys.growth, surveys.loop, surveys.pick, surveys.first_run, page.page),
        *(in_memory.gate, in_memory.methods, in_memory.knora, in_memory.trees),
        *(files.formats, files.matching),
        *(jobs.commands, jobs.calibration, jobs.landscape, jobs.report, jobs.sources),
    )
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; by default all")
parser.add_argument("--scale", type=float, default=1.0, help="shrink the large inputs, as by 0.1")
arguments = parser.parse_args()
if unknown := {*arguments.groups} - {*GROUPS}:
    parser.error(f"there is no group {', '.join(unknown)}")
if not data.SHARED.is_dir():
    parser.exit(message=f"Skipped: no data in {data.SHARED}. Set UCRG_DATA.\n")
compileall.compile_dir(ucrg.__path__[0], quiet=1)  # As pip has done for the baselines.
data.WORK.mkdir(parents=True, exist_ok=True)
for name in arguments.groups or GROUPS:
    GROUPS[name](arguments.scale)
data.clear_output()
