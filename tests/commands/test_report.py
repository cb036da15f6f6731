"""What the report page says and keeps to itself, and how a browser lays it out."""

import base64
import html
import os
import re
import shlex
import shutil
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import main
from samples import further, small

import fastelm

pytestmark = [pytest.mark.xdist_group("report"), pytest.mark.filterwarnings("ignore")]
IS_CI = os.environ.get("CI") == "true"
LONG, LIKE_IT = (f"customer_balance_rolling_mean_{n}_days_without_any_refunds" for n in (30, 90))
AREA, LEVELS = (
    "顧客の居住地域・都道府県と市区町村による区分",
    ["東京都千代田区丸の内", "<i>$a_$", "תל אביב"],
)
FEATURES, FRAUD = [LONG, LIKE_IT, "claim", AREA], "<b>詐欺</b>"


def accounts(n, seed):
    rng = np.random.default_rng(seed)
    claim = np.where(rng.random(n) < 0.4, rng.lognormal(6, 1.5, n), 0)
    columns = rng.normal(50_000, 9000, n), rng.normal(size=n), claim, rng.choice(LEVELS, n)
    X = pd.DataFrame(dict(zip(FEATURES, columns, strict=True))).round(3)
    z = (X[LONG] - 50_000) / 6000 + X[LIKE_IT] + 2 * (claim > 600) + (X[AREA] == LEVELS[1])
    is_fraud = z + rng.normal(size=n) > 3
    return X.assign(
        y=np.where(is_fraud, FRAUD, "ok"),
        price=2e5 + 3e4 * z + rng.normal(0, 1e4, n),
        weeks=X[LIKE_IT] + rng.normal(0, 0.3, n),
        a=1 * is_fraud,
        b=1 * (X[LIKE_IT] > 1),
        branch=[f"branch {number % 261:03}" for number in range(n)],
        when=pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.permutation(n) % 365, unit="D"),
        w=rng.integers(1, 500, n),
    )


OLD, STEADY, JUNE = accounts(1500, 0), accounts(600, 1), accounts(4015, 2)
JUNE[LONG] -= 15_000
JUNE["claim"] *= 0.1
JUNE.loc[JUNE["branch"] == "branch 250", ["y", LIKE_IT]] = FRAUD, -3
PEOPLE = [f"person{number}@example.com" for number in range(600)]
# One row stands out in every way, and the unseen levels are common enough for a warning.
PRIVATE = STEADY.assign(branch=["north"] * 300 + ["south"] * 299 + PEOPLE[:1], id=PEOPLE)
PRIVATE.loc[:99, AREA] = PEOPLE[:50] + PEOPLE[:1] * 50
PRIVATE.loc[599, ["claim", "price"]] = 7_654_321, 8_765_432
TABLES = dict(june=JUNE, steady=STEADY, private=PRIVATE, bare=JUNE[FEATURES][:600], few=STEADY[:9])
PAGES = {
    "segments": "fraud june --target y --by branch",
    "days": "fraud june --target y --by when --period day",
    "weights": "fraud steady --target y --weight w --recall 0.5",
    "no labels": "fraud bare --flag-rate 0.2",
    "private": "fraud private --target y --by branch",
    "regressor": "price private --by id",
    "targets": "two steady --by when --period quarter",
    "labels": "labels steady",
}


@cache
def models():
    X, options = OLD[FEATURES], small("balanced")
    return dict(
        fraud=fastelm.fit(X, OLD["y"], **options).at_operating_point(recall=0.8),
        labels=fastelm.fit(X, OLD[["a", "b"]], **options),
        price=fastelm.fit_regressor(X, OLD["price"], **options),
        two=fastelm.fit_regressor(X, OLD[["price", "weeks"]], **options),
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for name, model in models().items():
        model.save(folder / name)
    for name, table in TABLES.items():
        table.to_csv(folder / name, index=False)
    return folder


def report(folder, line, output):
    model, data, *flags = shlex.split(line)
    return main(["report", str(folder / model), str(folder / data), *flags, "-o", str(output)])


@pytest.fixture(scope="module")
def page(folder):
    @cache
    def written(name):
        path = folder / f"{name}.html"
        assert report(folder, PAGES[name], path) == 0
        return path

    return written


def text_of(markup):
    text = html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", "", markup, flags=re.DOTALL))
    return " ".join(re.sub("[\u2068\u2069]", "", text).split())


def read(path):
    return text_of(path.read_text("utf-8"))


def rows_after(path, start):
    """The cells of the first table after this text."""
    table = path.read_text("utf-8").split(start, 1)[1].split("</table>")[0].split("</thead>")[-1]
    rows = (re.findall(r"<t[hd].*?</t[hd]>", row) for row in table.split("<tr")[1:])
    return [list(map(text_of, row)) for row in rows]


def charts(path):
    found = re.findall(r'<img alt="(.*?)" src="data:.*?,(.*?)"', path.read_text("utf-8"))
    return {title: base64.b64decode(content).decode() for title, content in found}


def test_the_summary_opens_with_this_months_result_beside_the_goal(page):
    recall = models()["fraud"].assess(JUNE, JUNE["y"]).recall
    summary = read(page("segments")).split("Summary ")[1]
    assert recall < 0.4 and summary.startswith(
        f"Goal missed. On these rows the recall is {recall:.1%}"
    )
    assert f"at least 80% for class {FRAUD}" in summary[:150] and "The alerts have moved" in summary
    assert "Summary Goal met" in read(page("weights"))


def test_the_worst_segment_comes_first_with_its_positives_and_interval(page):
    rows = rows_after(page("segments"), 'class="segments"')
    assert len(rows) == 261 and rows[0][:4] == ["branch 250", "15", "15", "0"]
    assert re.fullmatch(r"0.0% 0.0% to 1\d.\d%", rows[0][4])


def test_periods_are_plotted_up_to_the_latest(page):
    assert "Latest period. In 2023-12-31, with 11 rows" in read(page("days"))
    assert re.search("2023.*Nov.*2024", text_of(charts(page("days"))["Recall over time"]))
    assert len(rows_after(page("days"), 'class="segments"')) == 365


def test_rows_and_weights_are_named_apart(page):
    flagged = models()["fraud"].at_operating_point(recall=0.5).predict(STEADY) == FRAUD
    text, weight = read(page("weights")), STEADY["w"][flagged].sum()
    assert f"flags {flagged.sum()} of 600 rows. That is {flagged.mean():.1%} of the rows" in text
    assert f"a weight of {weight:,} out of {STEADY['w'].sum():,}" in text
    measures = {row[0][:23]: row[1] for row in rows_after(page("weights"), 'class="measures"')}
    assert measures["share of weight flagged"].startswith(f"{weight / STEADY['w'].sum():.1%}")


def test_drift_has_a_direction(page):
    rows = {row[0]: row[2:4] for row in rows_after(page("segments"), 'id="drift"')}
    medians = [float(cell.replace(",", "")) for cell in rows[f"{LONG} has moved"]]
    assert medians == pytest.approx([50_000, 35_000], rel=0.03)
    claims = [
        re.fullmatch(r"0 in (\d+)%; others (\d+)", c).groups() for c in rows["claim has moved"]
    ]
    np.testing.assert_allclose(np.float64(claims), [[60, 403], [60, 40]], rtol=0.25)


def test_a_mostly_zero_column_with_a_long_tail_has_ranges_to_read(page):
    rows = rows_after(page("weights"), "Effect of <bdi>claim")
    assert rows[0][0] == "0" and len(rows) >= 7 and rows[-1][0].startswith("≥")
    assert float(rows[-1][1]) > float(rows[0][1])


@pytest.mark.parametrize("name", ["private", "regressor"])
def test_no_single_row_can_be_read(page, name):
    drawn = charts(page(name))
    text = " ".join([read(page(name)), *map(text_of, drawn.values())])
    assert "example.com" not in text and "(unseen levels)" in text
    numbers = {float(own.replace(",", "")) for own in re.findall(r"\d[\d,]*\.?\d*", text)}
    assert max(numbers) < 2e6  # no axis reaches the outliers
    assert numbers.isdisjoint({*PRIVATE[LONG], *PRIVATE["claim"], *PRIVATE["price"]} - {0})
    for chart in drawn.values():  # neither a dot nor a step for each row
        assert "<image" not in chart and chart.count("<use") < 30 and chart.count("\nL ") < 80
    segments = {row[0]: row[1] for row in rows_after(page(name), 'class="segments"')}
    pooled = {"north": "300", "south (with 1 small segment)": "300"}
    assert segments == (pooled if name == "private" else {"(600 small segments)": "600"})


def test_too_few_rows_get_no_page(folder, capsys):
    assert report(folder, "fraud few --target y", folder / "few.html") == 3
    assert "needs 10 rows" in capsys.readouterr().err


def test_each_page_is_true_for_its_model(page):
    for name in "regressor", "targets":
        assert not re.search("class|flag|alert|label|score for|scores", read(page(name)))
    for name, own in models()["two"].assess(STEADY, STEADY[["price", "weeks"]]).targets.items():
        assert (
            rows_after(page("targets"), f"Results for <bdi>{name}")[0][1].split()[0]
            == f"{own.r2:.4g}"
        )
        assert f"Effects for {name}" in read(page("targets"))
    for name, own in models()["labels"].assess(STEADY, STEADY[["a", "b"]]).items():
        recall = rows_after(page("labels"), f"Results for <bdi>{name}")[0][1]
        assert recall.startswith(f"{own.recall:.1%}")
    text = read(page("no labels"))
    assert "Summary Not scored" in text and "Far under budget" in text and "Confusion" not in text
    assert "These curves are not of the reviewed rows" in text


@pytest.fixture(scope="module")
def browser():
    while Path(os.environ.get("FASTELM_BROWSER_PENDING", "")).is_file():  # .ci/run is installing it
        time.sleep(1)
    if not (path := shutil.which("chromium")):
        (pytest.fail if IS_CI else pytest.skip)("Chromium isn't on PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = [
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-quic",
        ]
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", *offline])
        yield browser.new_page()
        browser.close()


# Text that leaves the page or its own box, and numbers that are split between lines.
MISPLACED = """() => {
    const faults = [], width = document.documentElement.clientWidth, range = new Range();
    if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode()); ) {
        const box = text.parentElement.closest("td, th, dt, dd, p, caption, figcaption, body");
        const edges = box.getBoundingClientRect();
        range.selectNodeContents(text);
        for (const line of range.getClientRects())
            if (line.left < Math.max(0, edges.left) - 1
                || line.right > Math.min(width, edges.right) + 1
                || line.bottom > edges.bottom + 3) faults.push(text.data);
        for (const number of box.matches("td") ? text.data.matchAll(/\\d[\\d,.]*%?/g) : []) {
            range.setStart(text, number.index);
            range.setEnd(text, number.index + number[0].length);
            if (range.getClientRects().length > 1) faults.push(`split: ${text.data}`);
        }
    }
    return faults;
}"""
BOXES = "all => all.map(own => own.getBoundingClientRect().toJSON())"


@pytest.mark.parametrize("name", ["segments", *further("weights", "targets")])
def test_nothing_is_cut_off_on_a_phone_or_on_paper(browser, page, name):
    requested = []
    browser.on("request", lambda request: requested.append(request.url[:5]))
    browser.goto(page(name).as_uri())
    for media, width in ("screen", 360), ("print", 680):  # A4, less its margins
        browser.emulate_media(media=media)
        browser.set_viewport_size(dict(width=width, height=800))
        assert browser.evaluate(MISPLACED) == []
        assert all(own in browser.inner_text("#drivers") for own in [*FEATURES, *LEVELS])
        bars = [box["width"] for box in browser.eval_on_selector_all(".importances .bar", BOXES)]
        shares = sorted(models()[PAGES[name].split()[0]].importances.values(), reverse=True)
        np.testing.assert_allclose(
            np.divide(bars, bars[0]), np.divide(shares, shares[0]), atol=0.01
        )
        images = browser.eval_on_selector_all("img", BOXES)
        assert bars[0] > 150 and all(300 < box["width"] <= width - box["x"] for box in images)
    assert browser.locator("script, b, i, a, link").count() == 0
    assert set(requested) - {"data:"} == {"file:"}


def test_a_printed_page_has_every_column_and_no_overprinting(browser, page):
    import pypdfium2

    browser.goto(page("targets").as_uri())
    browser.emulate_media(media="print")
    cells, printed = browser.locator("th, td").all_inner_texts(), ""
    for sheet in pypdfium2.PdfDocument(browser.pdf(format="A4")):
        text = sheet.get_textpage()
        chars = [text.get_text_range(at, 1) for at in range(text.count_chars())]
        printed += "".join(chars)
        boxes = np.array([text.get_charbox(at) for at, own in enumerate(chars) if own.isalnum()])
        low, high = boxes[:, :2], boxes[:, 2:]
        assert low.min() > 30 and (high.max(axis=0) < np.array(sheet.get_size()) - 30).all()
        shared = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
        assert ((shared > 1.5).all(axis=2).sum(axis=1) <= 1).all()  # each only with itself
    printed = re.sub(r"\s", "", printed)
    assert all(re.sub(r"\s", "", cell) in printed for cell in cells if cell.isascii())
    assert "Meanprediction" in printed
    assert LEVELS[0] in printed or not IS_CI  # elsewhere there may be no Japanese font
