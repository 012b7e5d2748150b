"""The manual's site. Its source is the whole repository, so that links work the same on a git host."""

import logging
from pathlib import Path

import phylocause

logging.disable(logging.INFO)
project, release = "phylocause", phylocause.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["README.md", "CONTRIBUTING.md", "docs/*", "notebooks/*", "data/examples/README.md"]
html_theme, html_show_copyright = "furo", False
html_static_path = html_css_files = ["lessons.css"]
myst_heading_anchors, nb_execution_mode = 3, "off"
default_role, autodoc_typehints = "code", "none"
autodoc_inherit_docstrings = False
autodoc_default_options = {"members": True, "inherited-members": True}


def _fill_reference(app: object, name: str, source: list[str]) -> None:
    if Path(name).name != "reference":
        return
    for public in phylocause.__all__:
        value = getattr(phylocause, public)
        kind = "class" if isinstance(value, type) else "function" if callable(value) else "module"
        source[0] += f"\n## {public}\n\n```{{eval-rst}}\n.. auto{kind}:: phylocause.{public}\n```\n"


def _is_borrowed(app: object, what: str, name: str, member: object, *_: object) -> bool | None:
    """Of a class's members, only ours are listed, and not those of pandas, scikit-learn or PyMC."""
    own = getattr(member, "fget", None) or getattr(member, "func", member)
    is_ours = str(getattr(own, "__module__", "")).startswith("phylocause")
    return None if is_ours and not name.endswith("_request") else True


def setup(app) -> None:
    app.connect("autodoc-skip-member", _is_borrowed)
    app.connect("source-read", _fill_reference)
