"""The plots draw the right numbers, checked against scikit-learn's metrics."""

import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import shop_table
from sklearn import metrics

import fastelm
from fastelm import plot
from fastelm.sklearn import EnsembleELMClassifier

SMALL = {"n_hidden": 16, "n_networks": 4, "random_state": 0}
pytestmark = pytest.mark.filterwarnings("error", "ignore::pyparsing.PyparsingDeprecationWarning")


@pytest.fixture(autouse=True)
def no_windows(monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.setattr(plt, "show", lambda *_, **__: pytest.fail("A plot called show()"))
    yield
    plt.close("all")


def blobs(labels=("rare", "usual"), seed=0):
    """The first label is the rarest."""
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(len(labels)), [40] + [160] * (len(labels) - 1))
    return rng.normal(size=(len(codes), 3)) + codes[:, None], np.array(labels)[codes]


@pytest.fixture(scope="module")
def model():
    return fastelm.fit(*blobs(), **SMALL)


@pytest.fixture(scope="module")
def results():
    return fastelm.evaluate(*blobs(), outer_cv=3, method=["balanced", "stratified"], **SMALL)


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label().startswith(label))
    return found.get_xydata()


def tick_texts(axis):
    return [tick.get_text() for tick in axis.get_ticklabels()]


@pytest.mark.parametrize(("positive", "sign"), [(None, -1), ("usual", 1)])
def test_curves_on_given_rows(model, positive, sign):
    X, y = blobs(seed=1)
    wanted, flagged = y == (positive or "rare"), model.predict(X) == (positive or "rare")
    scores = sign * model.decision_function(X)

    ax = plot.roc(model, X, y, positive=positive)
    expected = metrics.roc_curve(wanted, scores, drop_intermediate=False)[:2]
    np.testing.assert_allclose(line(ax, "class").T, expected)
    np.testing.assert_allclose(
        line(ax, "recall"), [[flagged[~wanted].mean(), flagged[wanted].mean()]]
    )
    assert "200 given rows" in ax.get_title()

    ax = plot.precision_recall(model, X, y, positive=positive)
    recall, precision = line(ax, "class").T
    area = metrics.average_precision_score(wanted, scores)
    assert np.diff(recall) @ precision[1:] == pytest.approx(area)
    assert f"{area:.3f}" in ax.get_legend().get_texts()[0].get_text()
    np.testing.assert_allclose(
        line(ax, "recall"), [[flagged[wanted].mean(), wanted[flagged].mean()]]
    )


@pytest.mark.parametrize("labels", [("a", "b"), ("b", "a"), ("b", "a", "c")])
@pytest.mark.parametrize("draw", [plot.roc, plot.precision_recall])
def test_the_out_of_fold_operating_point_is_on_the_curve(draw, labels):
    moved = fastelm.fit(*blobs(labels), **SMALL).at_operating_point(recall=0.9)
    ax = draw(moved)
    (point,) = line(ax, "recall")
    assert point[1 if draw is plot.roc else 0] == pytest.approx(0.9)
    assert np.abs(line(ax, f"class {labels[0]}") - point).sum(axis=1).min() < 1e-9
    assert "out-of-fold" in ax.get_title()


def test_the_operating_point_follows_multiclass_costs():
    X, y = blobs((0, 1, 2))
    costs = [[0, 9, 9], [1, 0, 1], [1, 1, 0]]
    model = fastelm.fit(X, y, **SMALL).at_operating_point(costs=costs)
    flagged = model.predict(X) == 1
    point = line(plot.roc(model, X, y, positive=1), "recall")
    np.testing.assert_allclose(point, [[flagged[y != 1].mean(), flagged[y == 1].mean()]])


def test_a_model_that_flags_nothing_has_no_precision(model):
    ax = plot.precision_recall(model.at_operating_point(costs=[[0, 0], [1, 0]]))
    assert np.isnan(line(ax, "flags no rows")[0, 1])


def test_confusion_matrix(model, results):
    X, y = blobs(seed=1)
    for ax, counts in [
        (plot.confusion_matrix(model, X, y), metrics.confusion_matrix(y, model.predict(X))),
        (plot.confusion_matrix(results["balanced"]), results["balanced"].confusion_matrix),
    ]:
        np.testing.assert_allclose(ax.images[0].get_array(), counts / [[40], [160]])
        for text in ax.texts:
            predicted, true = text.get_position()
            assert int(text.get_text().split()[0]) == counts[true, predicted]
        assert len(ax.texts) == 4
        assert tick_texts(ax.xaxis) == tick_texts(ax.yaxis) == ["rare", "usual"]


def test_confusion_matrix_keeps_a_class_that_the_rows_lack(model):
    X, y = blobs()
    shares = plot.confusion_matrix(model, X[40:], y[40:]).images[0].get_array()
    np.testing.assert_allclose(shares.sum(axis=1), [0, 1])


@pytest.mark.parametrize("combine", ["best", "weighted"])
def test_selection_scores(combine):
    model = fastelm.fit(*blobs(), combine=combine, **SMALL)
    ax, report = plot.selection_scores(model), model.report
    np.testing.assert_array_equal(line(ax, "fold")[:, 1], report.fold_scores.ravel())
    assert line(ax, "best").tolist() == [[report.best, report.selection_scores[report.best]]]
    assert line(ax, "kept")[:, 0].tolist() == np.flatnonzero(report.shares).tolist()
    if combine == "best":
        assert len(line(ax, "dropped")) == 3
    else:
        shares = [int(text.split()[1]) for text in tick_texts(ax.xaxis)]
        np.testing.assert_allclose(shares, 100 * report.shares, atol=0.5)


@pytest.mark.parametrize("method", ["auto", "boosted"])
def test_a_boosted_model_is_plotted(method):
    model = fastelm.fit(*blobs(), method=method, random_state=0)
    ax, report = plot.selection_scores(model), model.report
    np.testing.assert_array_equal(line(ax, "fold")[:, 1], report.fold_scores.ravel())
    assert line(ax, "kept")[-1].tolist() == [len(report.shares) - 1, report.selection_scores[-1]]
    assert plot.roc(model).lines[0].get_xydata()[-1].tolist() == pytest.approx([1, 1])


def test_comparison(results):
    ax = plot.comparison(results)
    assert tick_texts(ax.yaxis) == [f"{name}\n{r.gmean:.3f}" for name, r in results.items()]
    assert line(ax, "split")[:, 0].tolist() == [g for r in results.values() for g in r.gmeans]
    assert ax.containers[0][0].get_xdata().tolist() == [r.gmean for r in results.values()]


def test_a_given_axes_is_drawn_on_and_no_figure_is_opened(model, results):
    for draw, source in [
        (plot.selection_scores, model),
        (plot.precision_recall, model),
        (plot.roc, model),
        (plot.confusion_matrix, results["balanced"]),
        (plot.comparison, results),
    ]:
        ax = Figure().subplots()
        assert draw(source, ax=ax) is ax
        assert ax.has_data()
    assert plt.get_fignums() == []


@pytest.mark.parametrize(
    "labels",
    [
        (r"$\nonsense{$", "$5 to $10", r"\$^$", "_x\n\ty", ""),
        ("W" * 500 + "1", "W" * 500 + "2"),
        tuple(range(30)),
    ],
    ids=["symbols", "long", "many"],
)
def test_awkward_labels_are_drawn(labels):
    X, y = blobs(labels)
    model = fastelm.fit(X, y, **SMALL)
    matrix = plot.confusion_matrix(model, X, y)
    for ax in matrix, plot.roc(model):
        ax.figure.canvas.draw()
        assert ax.get_position().width > 0.3
    assert len(set(tick_texts(matrix.yaxis))) == len(matrix.get_yticks())


def test_mistakes_are_named_before_a_figure_is_opened(model, results):
    X, y = blobs()
    estimator = EnsembleELMClassifier(**SMALL).fit(X, y)
    for call, error, message in [
        (lambda: plot.roc(model, X), ValueError, "both X and y"),
        (lambda: plot.roc(model, X, y[1:]), ValueError, "Mismatched lengths"),
        (lambda: plot.roc(model, X[:0], y[:0]), ValueError, "empty"),
        (lambda: plot.roc(model, X[40:], y[40:]), ValueError, "'rare'.*none of that class"),
        (lambda: plot.roc(model, X[:40], y[:40]), ValueError, "no others"),
        (lambda: plot.roc(model, X, y == "rare"), ValueError, "y holds False, True"),
        (lambda: plot.roc(model, positive="other"), ValueError, "positive names 'other'"),
        (lambda: plot.selection_scores(estimator), TypeError, "estimator's model_"),
        (lambda: plot.confusion_matrix(model), ValueError, "both X and y"),
        (lambda: plot.confusion_matrix(results), TypeError, "Pick one method"),
        (lambda: plot.confusion_matrix(results["balanced"], X, y), ValueError, "only with a model"),
        (lambda: plot.comparison(results["balanced"]), TypeError, "method is a list"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert plt.get_fignums() == []


def test_without_matplotlib_the_error_names_the_extra(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"matplotlib.*\[plot\]"):
        plot.roc(model)


def legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("draw", [plot.roc, plot.precision_recall, plot.gains, plot.calibration])
def test_curves_share_an_axis_under_a_true_title(model, draw):
    X, y = blobs(seed=1)
    ax = draw(model, X, y, label="_first")
    draw(model, X, y, label="$second$", ax=ax)
    assert ax.get_title().endswith("200 given rows")
    draw(model, X[::2], y[::2], label="half", ax=ax)
    assert "rows" not in ax.get_title()
    named = [text.strip() for text in legend_texts(ax) if text.endswith("given rows)")]
    assert [text.split(":")[0] for text in named] == ["_first", r"\$second\$", "half"]
    assert named[0].endswith("(200 given rows)") and named[2].endswith("(100 given rows)")
    ax.figure.canvas.draw()


def test_gains_and_calibration(model):
    X, y = blobs(seed=1)
    wanted, chances = y == "rare", model.predict_proba(X, prior="observed")[:, 0]
    reviewed, found = line(plot.gains(model, X, y), "class").T
    np.testing.assert_allclose(reviewed, np.arange(201) / 200)
    np.testing.assert_allclose(
        found[1:], wanted[model.decision_function(X).argsort()].cumsum() / 40
    )
    ax = plot.calibration(model, X, y)
    assert f"predicted {chances.mean():.3g}, found 0.2" in legend_texts(ax)[0]
    predicted, found = line(ax, "class").T
    assert (np.diff(predicted) > 0).all() and found[0] < 0.1 and found[-1] > 0.7


def test_selection_scores_says_that_its_marks_differ(model):
    assert "Different measures" in plot.selection_scores(model).get_legend().get_title().get_text()


def test_an_ordered_category_keeps_its_order_in_the_confusion_matrix():
    order = ["low", "medium", "high"]
    X, y = blobs(order)
    y = pd.Series(pd.Categorical(y, order, ordered=True))
    model = fastelm.fit(X, y, **SMALL)
    for source in (model, X, y), (model.assess(X, y),), (fastelm.evaluate(X, y, 2, **SMALL),):
        ax = plot.confusion_matrix(*source)
        assert tick_texts(ax.xaxis) == tick_texts(ax.yaxis) == order
        assert sum(int(text.get_text().split()[0]) for text in ax.texts[:3]) == 40


@pytest.fixture(scope="module")
def explained():
    X, y = shop_table(600)
    wait = pd.to_timedelta(X["day"], unit="h")
    X = X.assign(wait=wait, when=pd.Timestamp(2024, 1, 1) + wait, tail=np.exp(9 * X["amount"]))
    model = fastelm.fit(X := X.rename(columns={"shop": "$shop$"}).assign(no=np.nan), y, **SMALL)
    return model, model.explain(X)


def test_importances(explained):
    shares = sorted(explained[0].importances.values(), reverse=True)
    ax = plot.importances(explained[0], top=3)
    widths = [bar.get_width() / 100 for bar in ax.patches]
    np.testing.assert_allclose(widths, [*shares[:3], sum(shares[3:])])
    assert tick_texts(ax.yaxis)[-1] == "5 other columns"


@pytest.mark.parametrize(("positive", "sign"), [(1, 1), (0, -1)])
def test_one_rows_reasons(explained, positive, sign):
    why = explained[1]
    ax = plot.reasons(why, 4, top=2, positive=positive)
    widths, first = [bar.get_width() for bar in ax.patches], np.abs(why.values[4]).argmax()
    assert widths[0] == sign * why.values[4, first] and "= " in tick_texts(ax.yaxis)[0]
    assert sum(widths) == pytest.approx(sign * why.values[4].sum())


def test_the_effect_of_each_kind_of_column(explained):
    why = explained[1]
    for position, column in enumerate(why.columns):
        ax = plot.effect(why, column)
        shown = ~pd.isna(why.data[:, position]) | (column == "no")
        np.testing.assert_array_equal(
            ax.collections[0].get_offsets()[:, 1], why.values[shown, position]
        )
        assert (ax.get_xscale() == "symlog") == (column == "tail")
        ax.figure.canvas.draw()
    with pytest.raises(ValueError, match="no column 'price'"):
        plot.effect(why, "price")
    with pytest.raises(TypeError, match=r"must be a fastelm\.Explanation"):
        plot.reasons(explained[0])


def test_long_names_stay_apart_and_a_mostly_zero_column_spreads_out():
    X, y = blobs()
    names = [f"balance_rolling_mean_over_{days}_days_without_refunds" for days in (30, 31, 90)]
    X[:, 0] = np.where(X[:, 1] > 1, np.exp(2 * X[:, 0]), 0)
    model = fastelm.fit(X := pd.DataFrame(X, columns=names), y, **SMALL)
    shown = " ".join(tick_texts(plot.importances(model).yaxis))
    assert all(f"_{days}_" in shown for days in (30, 31, 90))
    ax = plot.effect(model.explain(X), names[0])
    across = (ax.transScale + ax.transLimits).transform(ax.collections[0].get_offsets())[:, 0]
    assert 0.2 < np.ma.median(across[X[names[0]] > 0]) < 0.8 and "_30_" in ax.get_title()
