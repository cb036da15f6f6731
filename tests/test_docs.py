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
    alerts, new = pd.read_csv("alerts.csv"), names["new"]
    assert 0.01 < len(alerts) / len(new) < 0.035
    assert alerts["probability"].is_monotonic_decreasing
    assert (alerts["outcome"] == "fraud").mean() > 10 * (new["outcome"] == "fraud").mean()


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
