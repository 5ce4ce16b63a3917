"""Every public name explains its parameters and result, and its examples run.

A docstring with the line `:meta private:` keeps an internal name out of the reference.
"""

import doctest
import inspect
import re
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest
from numpydoc.validate import validate

# No docstring or summary; a parameter missing, unknown or unexplained; a result left out.
CHECKS = {"GL06", "GL07", "GL08", "SS01", "PR01", "PR02", "PR04", "PR07", "PR10", "RT01", "RT03"}
REFERENCE = (Path(__file__).parents[1] / "docs/reference.rst").read_text()


def public_names():
    """What the reference lists, with the members of its modules and classes."""
    found = {}
    for listed in re.findall(r"^ +~?(cohawkes[\w.]*)$", REFERENCE, re.MULTILINE):
        names = [listed]
        if inspect.ismodule(module := resolve_name(listed)):
            own = [n for n, x in vars(module).items() if getattr(x, "__module__", "") == listed]
            names = [f"{listed}.{n}" for n in getattr(module, "__all__", own) if n[0] != "_"]
        for name in filter(lambda name: callable(resolve_name(name)), names):
            found[name] = name
            for member in members(resolve_name(name)):  # an inherited one is checked once
                found.setdefault(member, f"{name}.{member[1]}")
    return [name for name in found.values() if ":meta private:" not in docstring(name)]


def members(kind):
    ours = [base for base in getattr(kind, "__mro__", ()) if base.__module__.startswith("cohawkes")]
    owners = {name: base for base in reversed(ours) for name in vars(base) if name[0] != "_"}
    for name, owner in owners.items():
        if inspect.isroutine(x := getattr(kind, name)) or isinstance(x, property):
            yield owner, name


def docstring(name):
    return inspect.getdoc(resolve_name(name)) or ""


NAMES = public_names()


def faults(name):
    found, checks = resolve_name(name), CHECKS
    # A result lists attributes, and a subclass need not repeat the parameters that it inherits.
    if inspect.isclass(found) and (is_dataclass(found) or "__init__" not in vars(found)):
        checks = CHECKS - {"PR01", "PR02"}
    if inspect.isfunction(found) and docstring(name):  # an override may inherit it
        checks = CHECKS - {"GL08"}
    return [text for code, text in validate(name)["errors"] if code in checks]


def compiled_faults(name):
    """The core's signatures are text: the first line of a docstring."""
    found = resolve_name(name)
    text = inspect.getdoc(found) or ""
    signature = inspect.getdoc(found.__init__) if inspect.isclass(found) else text
    arguments = set(re.findall(r"(?:\(|, )(\w+): ", signature.split("\n")[0])) - {"self"}
    wanted = [rf"^(\w+, )*{argument}(, \w+)* : " for argument in sorted(arguments)]
    if inspect.isroutine(found) and "-> None" not in signature:
        wanted.append("^Returns$")
    return [pattern for pattern in [r"\w", *wanted] if not re.search(pattern, text, re.MULTILINE)]


@pytest.mark.parametrize("name", NAMES)
def test_the_docstring_is_complete(name):
    compiled = name.startswith("cohawkes.backend.") and name.split(".")[2] in dir(
        import_module("cohawkes.backend._core")
    )
    assert (compiled_faults if compiled else faults)(name) == []


@pytest.mark.parametrize("name", [name for name in NAMES if ">>>" in docstring(name)])
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(docstring(name), {}, name, None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example).failed == 0
