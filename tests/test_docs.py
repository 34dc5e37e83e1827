"""The manual's examples run, its links lead somewhere, and its reference pages are complete."""

import re
import shlex
import shutil
import tomllib
from pkgutil import resolve_name

import pytest
from support import LEGEND, ROOT, command
from typer.main import get_command

import ucrg
from ucrg.align.fields.presets import PRESETS
from ucrg.cli import app
from ucrg.fusion.options import FusionOptions
from ucrg.study.schema import CloudsTable, SourceTable, StudyFile

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def text(name):
    return (ROOT / "docs" / name).read_text("utf-8")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert command("demo", "-o", folder).exit_code == 0
    return folder


def test_examples_run(demo, tmp_path, monkeypatch):
    ran = 0
    for number, page in enumerate(PAGES):
        monkeypatch.chdir(shutil.copytree(demo, tmp_path / str(number)))
        for language, code in re.findall(
            r"(?s)```(sh|python|toml)\n(.*?)```", page.read_text("utf-8")
        ):
            ran += 1
            if language == "python":
                exec(code, {})
            elif language == "toml":
                table = tomllib.loads(code)
                has_legend = "preset" in table.get("clouds", {})
                StudyFile.model_validate(tomllib.loads("" if has_legend else LEGEND) | table)
            for line in code.splitlines() if language == "sh" else ():
                result = command(*shlex.split(line)[1:])
                assert result.exit_code == 0, f"{page.name}: {line}\n{result.output}"
    assert ran > 20


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / (target or page.name)
        assert path.exists()
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8")) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
        assert not anchor or anchor in slugs


def test_the_reference_names_every_key_option_and_function():
    keys = [
        *CloudsTable.model_fields,
        *SourceTable.model_fields,
        *FusionOptions.model_fields,
        *PRESETS,
    ]
    assert [key for key in keys if f"`{key}`" not in text("study.md")] == []
    for name, own in get_command(app).commands.items():
        options = [[*p.opts, *p.secondary_opts] for p in own.params if p.opts[0].startswith("-")]
        assert f"ucrg {name}" in text("commands.md")
        assert [
            names for names in options if not any(n in text("commands.md") for n in names)
        ] == []
    public = [name for name in ucrg.__all__ if name != "__version__"]
    assert [name for name in public if getattr(ucrg, name) and name not in text("api.md")] == []


@pytest.mark.parametrize("page", ["paper.md", "architecture.md"])
def test_the_maps_of_the_code_name_real_code(page):
    packages = "|".join(path.name for path in (ROOT / "src/ucrg").iterdir() if path.is_dir())
    names = re.findall(rf"`((?:{packages})\.(?!csv`)[\w.]+)`", text(page))
    assert len([resolve_name(f"ucrg.{name}") for name in names]) > 12
