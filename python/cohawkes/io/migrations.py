"""Older files, rewritten as plain data in today's format.

`MIGRATIONS[n]` turns the content of format n into that of format n + 1. A migration imports no
class of the library, so that classes are free to change.
"""

from collections.abc import Callable
from typing import Any

Content = dict[str, Any]

_KINDS_OF_1 = {
    "Univariate": "pooled",
    "GammaRates": "gamma-poisson",
    "Population": "population",
    "Cascade": "cascade",
}
_RULES_OF_1 = {"Bayes": "bayes", "Mode": "mode"}


def _from_1(content: Content) -> Content:
    """Format 1 named the class of each record, and knew only the plain models."""
    if "checkpoint" in content:
        return {"holds": "checkpoint", "fit": None}
    process = _unnamed(content["process"])
    process["kind"] = _KINDS_OF_1[content["process"]["record"]]
    if process["kind"] == "population":
        name = content["process"]["adaptation"]["record"]
        process["adaptation"].setdefault("rule", _RULES_OF_1.get(name))
    if process["kind"] == "cascade":
        process |= process.pop("parameters")
    if content["model"] in ("Hawkes", "CoarseHawkes", "Harmless", "TwoStep"):
        content["settings"]["parts"] = ()
    if content["training"] and (complaint := content["training"].pop("rounding")):
        content["report"]["notes"] += (complaint,)
    return {**_unnamed(content), "holds": "model", "process": process}


def _unnamed(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _unnamed(item) for key, item in value.items() if key != "record"}


MIGRATIONS: dict[int, Callable[[Content], Content]] = {1: _from_1}
