import json
import re
import runpy
import shutil
import subprocess
import sys
import zipfile

import pytest

import phylocause as pc
from support import ROOT

FOLDERS = {"interface": "phylocause"} | {
    name: f"phylocause/{name}" for name in ("graphs", "data", "inference", "models")
}


def test_the_wheel_holds_every_source_and_data_file(tmp_path):
    for name in FOLDERS:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    expected = {
        f"{package}/{file.relative_to(tmp_path / name).as_posix()}"
        for name, package in FOLDERS.items()
        for file in (tmp_path / name).rglob("*")
        if file.is_file()
    }
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("phylocause/")} == expected


def test_every_public_name_resolves():
    assert all(getattr(pc, name) is not None for name in pc.__all__)


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.name)
def test_the_lessons_are_stored_whole_with_their_figures(path):
    """`make notebooks` runs them, which takes too long for here."""
    cells = [cell for cell in json.loads(path.read_text("utf-8"))["cells"] if cell["cell_type"] == "code"]
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not any(output["output_type"] == "error" or output.get("name") == "stderr" for output in outputs)


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.name)
def test_each_lesson_is_listed_and_has_its_parts_in_order(path):
    text = "\n".join("".join(cell["source"]) for cell in json.loads(path.read_text("utf-8"))["cells"])
    parts = ["**Question.**", "## Simulation", "# Settings to alter", "## Conclusion", "## Exercises", "## Answers"]
    assert sorted(parts, key=text.index) == parts
    assert f"]({path.name})" in (path.parent / "README.md").read_text("utf-8")
    assert all((path.parent / link).exists() for link in re.findall(r"\]\(([^)#]+)", text))


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_the_example_scripts_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(path, run_name="__main__")
    assert any(tmp_path.iterdir())
