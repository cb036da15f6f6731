"""Run the ```python blocks of the README and the docs. A page's blocks share one namespace."""

import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```python *\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def python_blocks(text):
    """Each block's code, after blank lines that make a traceback give the page's line numbers."""
    return [
        "\n" * text.count("\n", 0, block.start(2)) + re.sub(f"(?m)^{block[1]}", "", block[2])
        for block in BLOCK.finditer(text)
    ]


def check_tutorial(names):
    alerts, may, model = pd.read_csv("alerts.csv"), names["may"], names["model"]
    assert alerts["chance"].is_monotonic_decreasing and alerts["reasons"].str.contains("=").all()
    assert 2.5 < alerts["late"].mean() / may["late"].mean() < 3.5
    assert (alerts["origin"] == "EWR").mean() > 0.7
    assert max(model.importances, key=model.importances.get) == "sched_dep_time"
    assert model.predict(names["july"]).mean() == pytest.approx(0.02, abs=0.003)


def check_tables(names):
    assert names["model"].predict(names["new"]).tolist() == [True, False]


OUTCOME_CHECKS = {"tutorial.md": check_tutorial, "tables.md": check_tables}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text("utf-8")],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    blocks = python_blocks(text)
    assert len(blocks) == len(re.findall("(?m)^ *```python", text))
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    names = {"__name__": "__main__"}
    try:
        for block in blocks:
            exec(compile(block, str(page), "exec"), names)
    finally:
        plt.close("all")
    if page.name in OUTCOME_CHECKS:
        OUTCOME_CHECKS[page.name](names)


def test_blocks_are_found_with_their_line_numbers():
    text = "Title\n```py\nskipped\n```\n- item\n  ```python\n  if a:\n      b\n  ```\n"
    assert python_blocks(text) == ["\n" * 6 + "if a:\n    b\n"]
