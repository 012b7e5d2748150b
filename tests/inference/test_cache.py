import os
import subprocess
import sys
from pathlib import Path

import pytest

import phylocause as pc
from phylocause.inference.cache import cache_folder

KERNEL = """
import ast, sys
from phylocause.inference.jit import kernel

@kernel
def double(x):
    return 2 * x

print(double(ast.literal_eval(sys.argv[1])), len(double.stats.cache_hits))
"""


@pytest.fixture
def start(tmp_path):
    (script := tmp_path / "script.py").write_text(KERNEL)
    environment = os.environ | {"PHYLOCAUSE_CACHE": str(tmp_path / "cache")}
    return lambda x: subprocess.Popen([sys.executable, script, x], env=environment, stdout=subprocess.PIPE, text=True)


def test_two_processes_fill_one_empty_cache_and_a_third_reads_it(start, tmp_path):
    assert [process.communicate()[0].split()[0] for process in (start("21"), start("21"))] == ["42", "42"]
    assert start("21").communicate()[0].split() == ["42", "1"]
    assert {path.name for path in tmp_path.iterdir()} == {"cache", "script.py"}  # nothing beside the source


def test_an_index_that_names_another_process_s_code_is_not_believed(start, tmp_path):
    """Each found the cache empty. One wrote the last index, and the other the last code."""
    start("0.25").communicate()
    [index] = (tmp_path / "cache").rglob("script.*.nbi")
    for_floats = index.read_bytes()
    index.unlink()
    start("21").communicate()
    index.write_bytes(for_floats)
    assert start("0.25").communicate()[0].split() == ["0.5", "0"]
    assert start("0.25").communicate()[0].split() == ["0.5", "1"]


def test_a_cache_that_cannot_be_written_gives_way_to_a_temporary_one(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PHYLOCAUSE_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.warns(pc.InputWarning, match="Set PHYLOCAUSE_CACHE"):
        folder = cache_folder("kernels")
    assert folder.parent == Path(os.environ["PHYLOCAUSE_CACHE"]) and folder.parent.is_dir()
    assert cache_folder("kernels") == folder
