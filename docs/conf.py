"""Settings of the manual's site; `./dev docs` builds it."""

import cohawkes

project, release = "cohawkes", cohawkes.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
html_theme = "furo"
myst_heading_anchors = 3

# The reference has a page for each public name, made from its docstring.
templates_path = exclude_patterns = ["_templates"]
autosummary_ignore_module_all = False
autodoc_typehints = "none"
autodoc_member_order = "groupwise"
numpydoc_class_members_toctree = False
default_role = "code"
