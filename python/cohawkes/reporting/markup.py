"""The pieces of a page. Every text that goes in is escaped here."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from ..estimator.tables import without_dust

_MAX_ROWS = 200
_STYLE = """
body { font: 16px/1.55 system-ui, sans-serif; color: #222; background: #fff; max-width: 1040px;
       margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.5em; margin-bottom: 0 }
h2 { font-size: 1.25em; border-bottom: 1px solid #ccc; margin-top: 2em }
p, ul { max-width: 48em }
.note { color: #555; font-size: 0.9em }
.answer { font-size: 1.35em; line-height: 1.35 }
.warning { border-left: 4px solid #D55E00; background: #fdf3ec; padding: 0.5em 0.9em }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 26em), 1fr));
           gap: 1.5em; margin: 1em 0; align-items: start }
img { width: 100%; height: auto }
summary { cursor: pointer; color: #0072B2; margin: 0.6em 0 }
.table { max-height: 32em; overflow: auto; margin: 1em 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
td, th { padding: 0.25em 0.8em; text-align: right; border-bottom: 1px solid #e5e5e5 }
td:first-child, th:first-child { text-align: left }
th { position: sticky; top: 0; background: #f4f4f4; font-weight: 600; vertical-align: bottom }
@media (max-width: 600px) { body { margin: 1em auto } table { font-size: 0.78em }
                            td, th { padding: 0.25em 0.35em } .answer { font-size: 1.15em } }
@media print { .table { max-height: none } }
"""

Draw = Callable[..., Any]


def page(title: str, parts: list[str]) -> bytes:
    """The whole document."""
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>"
    )
    body = "\n".join([tag("h1", title), *parts])
    return f'<!doctype html><html lang="en"><head>{head}</head><body>{body}</body></html>'.encode()


def tag(name: str, text: str, kind: str = "") -> str:
    """An element of plain text."""
    opening = f'{name} class="{kind}"' if kind else name
    return f"<{opening}>{escape(text)}</{name}>"


def items(lines: list[str]) -> str:
    """A list of plain texts."""
    return f"<ul>{''.join(tag('li', line) for line in lines)}</ul>"


def folded(heading: str, *parts: str) -> str:
    """Parts that open on a click."""
    return f"<details>{tag('summary', heading)}{''.join(parts)}</details>"


def number(value: float) -> str:
    """Three digits or so, and never a power of ten."""
    if abs(value) >= 100 or not np.isfinite(value):
        return f"{value:,.0f}"
    return np.format_float_positional(value + 0.0, 3, fractional=False, trim="-")


def table(frame: pd.DataFrame, formats: Mapping[str, Callable[[Any], str]] | None = None) -> str:
    """The first rows, under headings made from the columns' names."""
    shown = without_dust(frame.head(_MAX_ROWS)).reset_index(drop=frame.index.name is None)
    columns = []
    for name, column in shown.items():
        usual: Any = number if column.dtype.kind == "f" else "{:,}".format
        usual = usual if column.dtype.kind in "if" and name not in ("sequence", "source") else str
        show = (formats or {}).get(name, _p_value if name == "p_value" else usual)
        columns.append([tag("td", "" if pd.isna(cell) else show(cell)) for cell in column.tolist()])
    head = "".join(tag("th", str(name).replace("_", " ").capitalize()) for name in shown)
    rows = "".join(f"<tr>{''.join(cells)}</tr>" for cells in zip(*columns, strict=True))
    more = f"The first {_MAX_ROWS} of {len(frame):,} rows."
    return (
        f'<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table></div>'
        + (tag("p", more, "note") if len(frame) > _MAX_ROWS else "")
    )


def figures(*draws: Draw, height: float = 3.7) -> str:
    """Plots side by side, or one under another on a narrow screen."""
    images = (_image(*_png(draw, 5.2, height)) for draw in draws)
    return f'<div class="figures">{"".join(images)}</div>'


def wide_figure(draw: Draw) -> str:
    """A plot across the page, drawn again for a narrow screen so that its text stays legible."""
    narrow = f'<source media="(max-width: 600px)" srcset="{_png(draw, 4.4, 3.8)[1]}">'
    return f"<picture>{narrow}{_image(*_png(draw, 10, 3.9))}</picture>"


def _image(title: str, address: str) -> str:
    return f'<img alt="{escape(title)}" src="{address}">'


def _png(draw: Draw, width: float, height: float) -> tuple[str, str]:
    from matplotlib.figure import Figure

    figure, image = Figure(figsize=(width, height), layout="constrained"), io.BytesIO()
    title = draw(ax=figure.subplots()).get_title()
    figure.savefig(image, format="png", dpi=170, metadata={"Software": None})
    return title, f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"


def _p_value(value: float) -> str:
    return "under 0.001" if value < 0.001 else f"{value:.3f}"
