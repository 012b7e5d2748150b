"""The manual's site. Its source is the whole repository, so that links work the same on a git host."""

from pathlib import Path

import phylocause

project, release = "phylocause", phylocause.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["README.md", "CONTRIBUTING.md", "docs/*", "notebooks/*.ipynb", "data/examples/README.md"]
html_theme, html_show_copyright = "furo", False
myst_heading_anchors, nb_execution_mode = 3, "off"
default_role, autodoc_typehints = "code", "none"
autodoc_default_options = {"members": True, "inherited-members": "DataFrame, NDFrame, BaseEstimator, Distribution"}


def _fill_reference(app: object, name: str, source: list[str]) -> None:
    if Path(name).name != "reference":
        return
    for public in phylocause.__all__:
        value = getattr(phylocause, public)
        kind = "class" if isinstance(value, type) else "function" if callable(value) else "module"
        source[0] += f"\n## {public}\n\n```{{eval-rst}}\n.. auto{kind}:: phylocause.{public}\n```\n"


def setup(app) -> None:
    app.connect("source-read", _fill_reference)
