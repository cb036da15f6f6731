"""The manual and the docstrings: their examples run, and they cover the public names."""

import dataclasses
import doctest
import inspect
import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import pytest
from command_line import run_line

import fastelm

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(python|sh) *\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
OPTION = re.compile(r"--[a-z][a-z-]*")


@pytest.fixture(autouse=True)
def scratch_folder_and_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    yield
    plt.close("all")


def code_blocks(text):
    """Each block's language and code. Blank lines make a traceback give the page's line numbers."""
    for block in BLOCK.finditer(text):
        code = re.sub(f"(?m)^{block[1]}", "", block[3])
        yield block[2], "\n" * text.count("\n", 0, block.start(3)) + code


def run_page(page, capsys=None):
    """Run a page's Python blocks and `fastelm` commands in order, and give the names they made."""
    names = {"__name__": "__main__"}
    for language, code in code_blocks(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        else:
            for line in re.findall("(?m)^fastelm (.*)", code):
                result = run_line(line, capsys)
                assert result.code == 0, result.err
    return names


def check_fraud(names):
    alerts, may, june = names["alerts"], names["may"], names["june"]
    assert len(alerts) / len(may) == pytest.approx(0.02, abs=0.005)
    assert alerts["fraud"].mean() > 10 * may["fraud"].mean()
    assert alerts["probability"].min() < 0.5
    assert names["drift"].drifted == ["amount"] and names["drift"].alerts_drifted
    assert names["model"].predict(june).mean() == pytest.approx(0.02, abs=0.001)


def check_credit(names):
    assert "Goal" in Path("report.html").read_text("utf-8")
    reasons = names["why"].reasons(names["row"])
    assert reasons and all(reason.contribution < 0 for reason in reasons)


def check_batch(names):
    alerts = pd.read_csv("alerts.csv")
    assert {"loan", "probability_bad", "reason_2"} <= set(alerts)
    assert len(alerts) / len(pd.read_csv("today.csv")) == pytest.approx(0.1, abs=0.04)


def check_serving(names):
    in_python = names["model"].predict_proba(names["request"])
    assert names["probabilities"][:1] == pytest.approx(in_python, abs=1e-4)


OUTCOME_CHECKS = {
    "fraud.md": check_fraud,
    "credit.md": check_credit,
    "batch.md": check_batch,
    "serving.md": check_serving,
}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text("utf-8")],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run(page, capsys):
    text = page.read_text("utf-8")
    assert len(list(code_blocks(text))) == len(re.findall("(?m)^ *```(python|sh)", text))
    names = run_page(page, capsys)
    if page.name in OUTCOME_CHECKS:
        OUTCOME_CHECKS[page.name](names)


def test_blocks_are_found_with_their_line_numbers():
    text = "Title\n```py\nskipped\n```\n- item\n  ```python\n  if a:\n      b\n  ```\n"
    assert list(code_blocks(text)) == [("python", "\n" * 6 + "if a:\n    b\n")]


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_links_into_the_manual_lead_somewhere(name):
    """MkDocs checks the links inside docs/, but it doesn't read these two files."""
    links = re.findall(r"\]\(([^)#]+)#?([^)]*)\)", (ROOT / name).read_text("utf-8"))
    assert links
    for path, anchor in links:
        headings = re.findall("(?m)^#+ (.*)", (ROOT / path).read_text("utf-8"))
        anchors = [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings]
        assert not anchor or anchor in anchors, f"{path}#{anchor}"


def test_every_option_is_explained_and_the_manual_names_only_real_ones(capsys):
    in_manual = {
        option
        for page in PAGES
        for line in page.read_text("utf-8").splitlines()
        if not re.search(r"bench\.|mkdocs |pytest |pip ", line)  # other programs' options
        for option in OPTION.findall(line)
    }
    commands = re.findall(r"(?m)^    (\w+)", run_line("--help", capsys).out)
    assert {"fit", "warmup"} <= set(commands)
    real = set()
    for command in commands:
        # An entry is an option with its values, then a wide space or a new line before any help.
        entries = re.findall(r"(?m)^  (-.*(?:\n {3,}.*)*)", run_line(f"{command} -h", capsys).out)
        for usage, *explanation in (re.split(r"\s{2,}", entry) for entry in entries):
            options = set(OPTION.findall(usage))
            assert explanation or options <= in_manual, f"{command} {usage}"
            real |= options
    assert in_manual <= real


def public_objects():
    """Each public function, class, method and property by name. An inherited one comes once."""
    found = {}
    for module in fastelm, fastelm.datasets, fastelm.plot, fastelm.sklearn:
        for name in module.__all__:
            own = getattr(module, name)
            found[own] = f"{module.__name__}.{name}"
            for member_name, member in inspect.getmembers(own) if inspect.isclass(own) else ():
                member = member.fget if isinstance(member, property) else member
                is_ours = inspect.isroutine(member) and str(
                    getattr(member, "__module__", "")
                ).startswith("fastelm")
                if is_ours and not member_name.startswith("_"):
                    found.setdefault(inspect.unwrap(member), f"{found[own]}.{member_name}")
    return {name: own for own, name in found.items()}


PUBLIC = public_objects()


def names_under(heading, docstring):
    section = re.search(rf"(?m)^{heading}:\n((?:    .*\n?)*)", docstring)
    return set(re.findall(r"(?m)^    \**(\w+):", section[1] if section else ""))


@pytest.fixture(scope="module")
def example_names():
    return run_page(ROOT / "docs" / "api.md")


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_has_an_example_that_runs(name, example_names):
    docstring = inspect.getdoc(PUBLIC[name]) or ""
    test = doctest.DocTestParser().get_doctest(docstring, example_names, name, None, None)
    assert "\nExamples:\n" in docstring and test.examples
    assert not doctest.DocTestRunner(verbose=False).run(test).failed


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_names_each_argument_and_field(name):
    own = PUBLIC[name]
    docstring = inspect.getdoc(own) or ""
    if dataclasses.is_dataclass(own) or hasattr(own, "_fields"):
        fields = {name for name in inspect.signature(own).parameters if name[0] != "_"}
        assert names_under("Attributes", docstring) == fields
    elif inspect.isroutine(own) or name.startswith("fastelm.sklearn."):
        assert names_under("Args", docstring) == set(inspect.signature(own).parameters) - {"self"}


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"(?m)^::: fastelm\.(\w+)", (ROOT / "docs" / "api.md").read_text("utf-8"))
    assert sorted(listed) == sorted([*fastelm.__all__, "datasets", "plot", "sklearn"])
