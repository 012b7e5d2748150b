import doctest
from importlib import import_module

import pytest

from support import ROOT

SOURCES = [
    path.relative_to(ROOT)
    for folder in ("interface", "graphs", "data", "inference", "models")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if b" >>> " in path.read_bytes()
]


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.as_posix())
def test_the_examples_in_docstrings_give_what_they_show(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = ".".join(("phylocause", *source.with_suffix("").parts)).replace(".interface.", ".")
    failed, attempted = doctest.testmod(import_module(name), verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert (failed, attempted) == (0, (ROOT / source).read_bytes().count(b" >>> "))
