"""Options that several commands share."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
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
Details = Annotated[
    bool, Option("--details", help="Also print the tables for specialists, such as the weights.")
]
Report = Annotated[bool, Option(help="Write report.html.")]

Method = Annotated[
    str | None,
    Option(
        help="auto (the default), shared, tuned, equal, fixed, select, select-per-class, "
        "classwise or knora."
    ),
]

# Groups of options, by name. One that is not given is left to the study, or to the job's default.
GATE_FITTING = {
    "shrinkage": Annotated[float, Option("--shrinkage", "--lambda", help="The gate's λ.")],
    "seed": Annotated[int, Option(help="For the split of the calibration points. [default: 7]")],
}
FUSION = {
    "refine": Annotated[bool, Option("--refine", help="Add the confusion-pair refiner.")],
    "pair": Annotated[str, Option(metavar="A,B", help="The refiner's two classes, or 'random'.")],
    "temperature": Annotated[float, Option("--temperature", "--tau", help="The gate's τ.")],
    "global_share": Annotated[float, Option("--global-share", "--beta", help="The gate's β.")],
    "gap_threshold": Annotated[float, Option("--gap-threshold", "--gamma", help="The gate's γ.")],
    **GATE_FITTING,
    "setting": Annotated[Path, Option(help="τ, β, γ and λ from a file of `ucrg select`.")],
    "temperature_scaling": Annotated[
        bool, Option("--temperature-scaling", help="Temper each source first.")
    ],
}
OUTPUT = {
    "scores": Annotated[bool, Option("--scores", help="Add each class's fused score.")],
    "classification": Annotated[
        bool, Option("--classification", help="Also set the standard field.")
    ],
    "height": Annotated[bool, Option("--height", help="Add the field HeightAboveGround.")],
    "format": Annotated[
        str, Option(help="laz, las, ply, pcd, csv or txt, if not the cloud's own.")
    ],
    "chunk_size": Annotated[
        int, Option(help="Points read at a time. It changes no result. [default: 500000]")
    ],
}
WORKERS = {
    "workers": Annotated[
        int, Option(help="Processes that work on clouds side by side. [default: 1]")
    ],
    "scheduler": Annotated[str, Option(metavar="ADDRESS", help="A Dask scheduler to use instead.")],
}


def taking(options: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these `options` in place of its `**` parameter."""

    def extended(command: Any) -> Callable[..., None]:
        *own, _ = signature(command).parameters.values()
        for name, option in options.items():
            own.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=option))
        command.__signature__ = Signature(own)
        return command

    return extended


def listed(values: list[str] | None) -> list[str]:
    """An option that may be repeated, or given once with commas."""
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]


def job_arguments(context: Context) -> dict[str, Any]:
    """A command's options as its job's keywords. What is not given is left to the study."""
    given = {key: value for key, value in context.params.items() if value not in (None, ())}
    given.pop("details", None)
    if given.get("pair", "random") != "random":
        given["pair"] = listed([given["pair"]])
    if setting := given.pop("setting", None):
        from ucrg.fusion.setting import GateSetting
        from ucrg.io.stored import load_record

        remedy = "Use a file that `ucrg select` wrote."
        return load_record(GateSetting, Path(setting), remedy).model_dump() | given
    return given
