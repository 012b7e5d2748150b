import os
import subprocess
import sys
from pathlib import Path

import pytest

import phylocause as pc
from phylocause.inference.cache import cache_folder

KERNEL = """
from phylocause.inference.jit import kernel

@kernel
def double(x):
    return 2 * x

print(double(21), len(double.stats.cache_hits))
"""


def test_two_processes_fill_one_empty_cache_and_a_third_reads_it(tmp_path):
    (script := tmp_path / "script.py").write_text(KERNEL)

    def start():
        environment = os.environ | {"PHYLOCAUSE_CACHE": str(tmp_path / "cache")}
        return subprocess.Popen([sys.executable, script], env=environment, stdout=subprocess.PIPE, text=True)

    assert [process.communicate()[0].split()[0] for process in (start(), start())] == ["42", "42"]
    assert start().communicate()[0].split() == ["42", "1"]
    assert {path.name for path in tmp_path.iterdir()} == {"cache", "script.py"}  # nothing beside the source


def test_a_cache_that_cannot_be_written_gives_way_to_a_temporary_one(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PHYLOCAUSE_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.warns(pc.InputWarning, match="Set PHYLOCAUSE_CACHE"):
        folder = cache_folder("kernels")
    assert folder.parent == Path(os.environ["PHYLOCAUSE_CACHE"]) and folder.parent.is_dir()
    assert cache_folder("kernels") == folder
