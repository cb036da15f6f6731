"""Build HTML in which any text is escaped, unless it was made here."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: white;
       max-width: 66rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem } h2 { border-bottom: 1px solid #c9d0d9; margin-top: 2.2rem }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .25rem 1.5rem }
dt, footer { color: #566070 } dd { margin: 0 } footer { margin-top: 2rem }
.note { white-space: pre-line; background: #fff6e0; border-left: 4px solid #d99a00; padding: .6rem }
.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .8rem; text-align: right; white-space: nowrap;
         border-bottom: 1px solid #e6eaef; unicode-bidi: isolate }
tr > :first-child, .worded tr > :last-child { text-align: left; white-space: normal;
                                              min-width: 7rem; max-width: 26rem }
.marked { background: #fde8e6 }
.bar { display: block; height: .8rem; background: #1f77b4; print-color-adjust: exact }
.figures { display: grid; gap: 1rem;
           grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)) }
img { width: 100%; break-inside: avoid }
"""
_BAR_REMS = 14
# As text, a plot's labels are drawn by the browser, which has fonts for more scripts.
_SVG_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "fastelm", "text.usetex": False}


class Html(str):
    """Markup, which needs no more escaping."""


def tag(name: str, *children: str, **attributes: str) -> Html:
    """An attribute that is a Python keyword takes a trailing underscore."""
    listed = "".join(f' {key.rstrip("_")}="{html.escape(v)}"' for key, v in attributes.items() if v)
    inner = "".join(own if isinstance(own, Html) else html.escape(own) for own in children)
    return Html(f"<{name}{listed}>" if name == "img" else f"<{name}{listed}>{inner}</{name}>\n")


def document(title: str, *body: Html) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{tag('title', title)}<style>{_STYLE}</style>\n</head>\n{tag('body', *body)}</html>\n"
    )


def paragraph(text: str) -> Html:
    return tag("p", text)


def listing(items: Iterable[str]) -> Html:
    """Each is isolated, or right-to-left text would swap places with the next one's start."""
    return Html(", ".join(tag("bdi", item, dir="ltr").strip() for item in items))


def table(rows: Sequence[Sequence[str]], ends_in_text: bool = False, n_marked: int = 0) -> Html:
    """The first row is the header, and the next `n_marked` stand out."""
    header = tag("tr", *(tag("th", cell, scope="col") for cell in rows[0]))
    body = (
        tag("tr", *(tag("td", cell) for cell in row), class_="marked" * (position < n_marked))
        for position, row in enumerate(rows[1:])
    )
    whole = tag("table", tag("thead", header), tag("tbody", *body), class_="worded" * ends_in_text)
    return tag("div", whole, class_="table")


def bar(share: float) -> Html:
    return tag("span", class_="bar", style=f"width: {share * _BAR_REMS:.2f}rem")


def figures(plots: Mapping[str, Callable[..., object]]) -> Html:
    """Each is drawn on the `ax` that it is given, and its key describes it."""
    images = (tag("img", src=_as_address(draw), alt=name) for name, draw in plots.items())
    return tag("div", *images, class_="figures")


def _as_address(draw: Callable[..., object]) -> str:
    content = io.BytesIO()
    with matplotlib.rc_context(_SVG_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(5.6, 3.9), layout="constrained")
        draw(ax=figure.subplots())
        figure.savefig(content, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
