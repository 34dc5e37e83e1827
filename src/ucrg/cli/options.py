"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

Study = Annotated[Path, Argument(help="The study file, or a folder that holds ucrg.toml.")]
Studies = Annotated[list[Path], Argument(help="One or more study files.")]
Folder = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder to write to.")]
File = Annotated[Path, Option("--out", "-o", metavar="FILE", help="The file to write.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace files that ucrg did not write, or that were edited.")
]
Report = Annotated[bool, Option(help="Write report.html.")]

Method = Annotated[
    str | None,
    Option(
        help="auto (the default), shared, tuned, equal, fixed, select, select-per-class, "
        "classwise or knora."
    ),
]
Refine = Annotated[bool, Option("--refine", help="Add the confusion-pair refiner.")]
Pair = Annotated[str | None, Option(metavar="A,B", help="The refiner's two classes, or 'random'.")]
Temperature = Annotated[float | None, Option("--temperature", "--tau", help="The gate's τ.")]
GlobalShare = Annotated[float | None, Option("--global-share", "--beta", help="The gate's β.")]
GapThreshold = Annotated[float | None, Option("--gap-threshold", "--gamma", help="The gate's γ.")]
Shrinkage = Annotated[float | None, Option("--shrinkage", "--lambda", help="The gate's λ.")]
SettingFile = Annotated[Path | None, Option(help="τ, β, γ and λ from a file of `ucrg select`.")]
Scaling = Annotated[bool, Option("--temperature-scaling", help="Temper each source first.")]
Seed = Annotated[int | None, Option(help="For the split of the calibration points. [default: 7]")]

Scores = Annotated[bool, Option("--scores", help="Add each class's fused score.")]
Classification = Annotated[bool, Option("--classification", help="Also set the standard field.")]
Format = Annotated[
    str | None, Option(help="laz, las, ply, pcd, csv or txt, if not the cloud's own.")
]
ChunkSize = Annotated[int, Option(help="Points read at a time. It changes no result.")]
Workers = Annotated[int, Option(help="Processes that work on clouds side by side.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler to use instead.")
]


def listed(values: list[str] | None) -> list[str]:
    """An option that may be repeated, or given once with commas."""
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]


def job_arguments(context: Context) -> dict[str, Any]:
    """A command's options as its job's keywords. What is not given is left to the study."""
    given = {key: value for key, value in context.params.items() if value not in (None, ())}
    for flag in ("refine", "temperature_scaling"):
        if given.get(flag) is False:
            del given[flag]
    if given.get("pair", "random") != "random":
        given["pair"] = listed([given["pair"]])
    if setting := given.pop("setting", None):
        from ucrg.fusion.setting import GateSetting
        from ucrg.io.stored import load_record

        remedy = "Use a file that `ucrg select` wrote."
        return load_record(GateSetting, Path(setting), remedy).model_dump() | given
    return given
