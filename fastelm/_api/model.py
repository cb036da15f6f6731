"""The fitted models. All three hold a `FittedModel`, and share what they do with each of its parts.

Reviews, exports and training load on first use, so a process that only predicts doesn't load them.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import Answer, ParameterError, named, warned
from fastelm._base.forking import no_fork
from fastelm._base.parameters import RATES, check
from fastelm._base.pool import open_pool
from fastelm._base.records import freeze
from fastelm._base.resources import check_result_size
from fastelm._data.tables import as_features, is_dask, list_names, lone_record
from fastelm._fitted.fitted import AnyFitted, FittedModel, Report
from fastelm._fitted.heads import ClassHead
from fastelm._fitted.networks import BaseNetwork, BoostedNetwork, DenseNetwork
from fastelm._fitted.operating import as_goal, meet_goal, positive_code, stale_point_warnings
from fastelm._fitted.predictor import (
    Finish,
    HiddenOutputs,
    Predictor,
    ScaledInputs,
    merged,
    side_by_side,
)
from fastelm._fitted.spread import WithSpread
from fastelm._formats import State, from_state, read_model, to_state, write_contents, write_model
from fastelm._rows.partitions import check_pairing
from .parts import by_label, for_each_label, label_columns, label_goals

if TYPE_CHECKING:
    from fastelm._review.results import Assessment, RegressionAssessment
    from .check import Check
    from .explanation import Explanation, Explanations

File = str | os.PathLike[str] | BinaryIO


@dataclass(frozen=True, eq=False)
class Network:
    """The weights of one of a model's networks, with which you can reproduce its scores by hand.

    A flat network's hidden outputs are `H = activation(Z @ weights + biases)`, where `Z` is
    `model.scaled_inputs(X)`. Its output is `H @ output_weights`. If it has an intercept, that shows
    as a last node whose output is always 1.

    A boosted network has the activation "ramp", which clips a value to between 0 and 1. Its nodes
    form trees, in which each node is one side of a gate, or soft split. A node's output is
    multiplied by its parent's output. The last nodes are the tree's leaves. On large data, chains
    of nodes follow the trees, one for each rule. `Z @ links` is added to the network's output.

    The model's scores are `model.intercept` plus each network's output times its `share`. There are
    three exceptions. With `combine="vote"`, each output first becomes +1 or -1. With `costs` for
    three or more classes, the scores are based on expected costs. A regressor may clip the sum at
    0, or take its exponential.

    Attributes:
        weights: The input weights, with the shape (scaled inputs, nodes).
        biases: Each node's bias.
        output_weights: The output weights, with the shape (nodes, outputs). Two classes have one
            output. Otherwise there is one for each class or target.
        share: The network's share of the model's output.
        parents: For a boosted network, the position of each node's parent, or -1 if the node has
            none. A parent comes before its children. It is None for a flat network.
        links: For a boosted network, the weights that lead straight from the scaled inputs to the
            outputs, with the shape (scaled inputs, outputs). It is None for a flat network.
        activation: "sigmoid", "tanh", "relu", "sine", "rbf" or "ramp".

    Examples:
        >>> from scipy.special import expit
        >>> flat = fastelm.fit(X, y, method="balanced", random_state=0)
        >>> Z, scores = flat.scaled_inputs(X_new), flat.intercept
        >>> for network in flat.networks:
        ...     H = expit(Z @ network.weights + network.biases)
        ...     scores = scores + network.share * H @ network.output_weights
        >>> np.allclose(scores[:, 0], flat.decision_function(X_new))
        True

        The same for a boosted model, which computes in float32:

        >>> boosted = fastelm.fit(X, y, method="boosted", random_state=0)
        >>> (network,), Z = boosted.networks, boosted.scaled_inputs(X_new)
        >>> H = np.clip(Z @ network.weights + network.biases, 0, 1)
        >>> for node, parent in enumerate(network.parents):
        ...     if parent >= 0:
        ...         H[:, node] *= H[:, parent]
        >>> output = H @ network.output_weights + Z @ network.links
        >>> scores = boosted.intercept + network.share * output
        >>> np.allclose(scores[:, 0], boosted.decision_function(X_new), atol=1e-4)
        True
    """

    __module__ = "fastelm"

    weights: np.ndarray
    biases: np.ndarray
    output_weights: np.ndarray
    share: float
    parents: np.ndarray | None = None
    links: np.ndarray | None = None
    activation: str = "sigmoid"

    def __post_init__(self) -> None:
        freeze(self)


def _describe(network: BaseNetwork, share: float, scale: np.ndarray | float) -> Network:
    """A regressor's `scale` puts the outputs in the units of its targets."""
    if isinstance(network, BoostedNetwork):
        nodes, beta, parents = network.as_nodes()
        links = network.links[:, :-1].T / share * scale
        return Network(
            nodes[:, :-1].T, nodes[:, -1], beta / share * scale, share, parents, links, "ramp"
        )
    assert isinstance(network, DenseNetwork)
    nodes, beta = network.layer.as_nodes().copy(), network.beta.T / np.float64(share) * scale
    return Network(
        nodes[:, :-1].T, nodes[:, -1], beta, share, activation=network.layer.activation.name
    )


class BaseModel:
    __slots__ = ("__weakref__", "_explainers", "_fitted", "_predictor", "_predictors")

    def __init__(self, fitted: FittedModel, /) -> None:
        for part in fitted.parts:
            freeze(part.head)
        self._fitted, self._predictors = fitted, merged([part.decider for part in fitted.parts])
        self._predictor = side_by_side(self._predictors)
        self._explainers: list[Explanations] = []

    def __getstate__(self) -> State:
        return to_state(self._fitted)

    def __setstate__(self, state: State) -> None:
        BaseModel.__init__(self, from_state(state))

    def __copy__(self) -> Self:
        return type(self)(self._fitted)

    @property
    def n_features(self) -> int:
        """The number of columns that the training data had, including any that were left out.

        Examples:
            >>> model.n_features
            3
        """
        return self._predictor.encoding.encoder.n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of the training table's columns, or None if the data had no names.

        Examples:
            >>> model.feature_names
            ('amount', 'age', 'shop')
        """
        return self._predictor.encoding.encoder.names

    @property
    def updatable(self) -> bool:
        """Whether `update` can teach this model more rows.

        Examples:
            >>> model.updatable
            False
        """
        return all(part.to_update.update_state is not None for part in self._fitted.parts)

    def predict(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """Predict the class, labels or targets of each row.

        You get a `DriftWarning` if the rows look very different from the training rows.

        Args:
            X: The rows, in any form that `fit` takes. A table's columns are matched by name, and
                extra columns are ignored. A model that was fitted on a table also takes a list of
                dicts, with one dict for each row.
            n_jobs: The number of threads. None uses the cores that the process is allowed.

        Returns:
            An array with a prediction for each row. It has a column for each label or target if `y`
            had columns. Classes have the type that they had in `y`. Dask input gives a lazy Dask
            array.

        Examples:
            >>> model.predict(X_new).shape
            (600,)
            >>> model.predict([{"amount": 12.5, "age": 40, "shop": "web"}]).tolist()
            [0]
        """
        return _apply(self._predictor, X, self._finish("predictions"), n_jobs)

    def transform(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """Compute the outputs of the model's hidden nodes for each row.

        These nodes have seen the training labels. If you want features for another model, use
        `fastelm.sklearn.ELMTransformer`, whose nodes see no labels.

        Args:
            X: The rows, in any form that `predict` takes. A boosted model can have 100,000 nodes,
                and a result that would fill over half of the memory is refused.
            n_jobs: The number of threads. None uses the cores that the process is allowed.

        Returns:
            An array of shape (rows, nodes), with the nodes of each network in turn. A network that
            several labels share appears once, unless the networks vote.

        Examples:
            >>> hidden = model.transform(X_new[:4])
            >>> hidden.shape == (4, sum(len(network.biases) for network in model.networks))
            True
        """
        view = side_by_side([HiddenOutputs(own.encoding, own.ensemble) for own in self._predictors])
        return _apply(view, _within_memory(view, X), np.asarray, n_jobs)

    @property
    def importances(self) -> dict[Any, float]:
        """A dict that says how much the model relies on each column, as shares that add up to 1.

        A column's importance is the mean size of its contributions in `explain`. The mean is taken
        over typical training rows. A classifier weighs its classes equally, and a multi-label model
        averages over its labels. With more than 2,097,152 sparse columns, the dict leaves out those
        of no importance.

        Examples:
            >>> max(model.importances, key=model.importances.get)
            'amount'
        """
        shares: dict[Any, float] = {}
        for own in (each := self._explanations()):
            for column, share in own.importances.items():
                shares[column] = shares.get(column, 0.0) + share / len(each)
        return warned(shares, each[0].notes)

    def explain(
        self,
        X: Any,
        *,
        scale: Literal["score", "log_odds"] = "score",
        background: Any = None,
        n_jobs: int | None = None,
    ) -> "Explanation":
        """Find how much each column raised or lowered each row's score or predicted number.

        The contributions are estimates of Shapley values. They compare each row with typical
        training rows. A row gets the same contributions in any batch, up to rounding.

        With wide sparse input, each row is compared with a row of zeros, so only its own entries
        contribute.

        With three or more classes, a `costs` goal makes the estimates rougher.

        Args:
            X: The rows, in any form that `predict` takes except a Dask collection. A result that
                would fill over half of the memory is refused.
            scale: With "score", the contributions add up to `decision_function`, or to a
                regressor's prediction. Under the Poisson, gamma and Tweedie losses they add up to
                its logarithm. With "log_odds", they add up to the log odds of a classifier's
                `predict_proba`.
            background: Rows to compare with in place of the typical training rows, such as approved
                applicants. Up to 128 of them are chosen to stand for all.
            n_jobs: The number of threads. None uses the cores that the process is allowed.

        Returns:
            An `Explanation`.

        Examples:
            >>> why = model.explain(X_new[:10])
            >>> why.values.shape
            (10, 3)
            >>> against_good_rows = model.explain(X_new[:10], background=X[y == 0])
        """
        with no_fork:
            from .explanation import explain_parts
        return warned(
            *explain_parts(self._explanations(), self._fitted.keys, X, scale, background, n_jobs)
        )

    def assess(
        self,
        X: Any,
        y: Any,
        by: Any = None,
        *,
        period: str | None = None,
        sample_weight: Any = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Measure how well the model does on rows whose outcomes you know.

        Args:
            X: Rows that the model wasn't trained on, in any form that `fit` takes.
            y: The true labels of those rows. A table's columns are matched by name.
            by: A column's name, or a value for each row. The rows of each value are then also
                measured separately. There may be up to 10,000 different values.
            period: Groups the dates in `by` by "day", "week", "month", "quarter" or "year". Weeks
                start on Monday. The dates may be ISO 8601 text, and keep their own time zone.
            sample_weight: A weight for each row.
            n_jobs: The number of threads. None uses the cores that the process is allowed.

        Returns:
            A dict from each label to its `Assessment`.

        Examples:
            >>> labels = pd.DataFrame({"fraud": y, "large": X["amount"] > 50}).astype(int)
            >>> result = fastelm.fit(X, labels, random_state=0).assess(X, labels, by="shop")
            >>> sorted(result["fraud"].segments)
            ['market', 'store', 'web']
        """
        return warned(*self._assess(X, y, None, sample_weight, by=by, period=period, n_jobs=n_jobs))

    def check(self, X: Any, *, n_jobs: int | None = None) -> "Check":
        """Find out whether new rows still look like the training rows. It needs no labels.

        It compares each column and the model's scores with their earlier values. For a classifier,
        it also compares the share of alerts. It can't see a change in how the columns relate to the
        outcome: use `assess` for that.

        Args:
            X: The new rows, in any form that `fit` takes. They all count equally, while the
                training rows keep any `sample_weight` that they had.
            n_jobs: The number of threads. None uses the cores that the process is allowed.

        Returns:
            A `Check`. A multi-label model reports drift if at least one label shows it. Its alert
            rates are averaged over the labels.

        Examples:
            >>> model.check(X_new).has_drifted
            False
            >>> model.check(X_new.assign(amount=100 * X_new["amount"])).drifted
            ['amount']
        """
        with no_fork:
            from .check import check_rows, join_checks
        return join_checks(warned(*self._each(lambda part, _: check_rows(part, X, n_jobs))))

    def update(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        forgetting: float = 1.0,
        n_jobs: int | None = None,
    ) -> Self:
        """Teach the model more rows, without the rows that it has already learnt from.

        The model must have been fitted with `updatable=True`. Each network's output weights become
        those of one ridge solve over all the rows so far. A classifier's class weights are worked
        out again. The time that this takes doesn't depend on the number of earlier rows.

        Everything else stays as it was fitted, including the encoding and the hidden nodes. A new
        level is learnt as "unseen", together with all other new levels. A classifier keeps its
        threshold and its calibration, so its goal may no longer be met. You get a warning about
        that until you call `recalibrate`. After a real change in the data, fit again.

        An updatable classifier stores about 8 × networks × classes × (nodes + classes)² more bytes.

        Args:
            X: The new rows, in any form that `fit` takes.
            y: Their labels or targets. A batch may hold a single class, but not a new class.
            sample_weight: A weight for each row.
            forgetting: A number above 0 and up to 1 that first multiplies the weight of all earlier
                rows. With `class_weight="balanced"`, a class stays equally important even if new
                batches lack it.
            n_jobs: The number of threads. None uses the cores that the process is allowed.

        Returns:
            A new model. This model doesn't change.

        Examples:
            >>> first = fastelm.fit(X, y, updatable=True, random_state=0)
            >>> second = first.update(X_new, y_new, forgetting=0.9)
            >>> second.report.rows_updated
            600
        """
        if not self.updatable:
            raise ValueError("This model can't be updated. Fit it with updatable=True.")
        with no_fork:
            from fastelm._training.online import update
        forgetting, columns = check("forgetting", forgetting), self._columns(X, y, sample_weight)
        with open_pool(check("n_jobs", n_jobs)) as pool:
            each = self._each(
                lambda p, y: update(p, X, y, sample_weight, forgetting, pool), columns
            )
        return self._with(warned(*each))

    def save(self, path: File) -> None:
        """Write the whole model to one file, which `fastelm.load` opens in any later release.

        A model's classes can be saved if they are text, numbers or booleans, or came from a NumPy
        array of bytes or dates. Pickle a model whose classes have another type.

        Args:
            path: A path, or a binary file object, which is flushed and left open. If writing to a
                path fails, the file that was there before stays whole.

        Raises:
            FileExistsError: If the path holds a file that is neither a model nor empty.

        Examples:
            >>> model.save("fraud.elm")
            >>> fastelm.load("fraud.elm").feature_names
            ('amount', 'age', 'shop')
        """
        write_model(path, self._fitted)

    def to_onnx(self, path: File, *, confidence: float | None = None) -> None:
        """Export the model as an ONNX graph, so that you can serve it without Python.

        The graph takes the raw columns, and includes the encoding and a classifier's threshold. It
        has one input for each column of a table, or the single input "X" for an array. Dates, times
        and durations are passed in seconds, and wide sparse rows as "columns" and "values".

        A classifier's outputs are "label", "probabilities" and "observed_probabilities". The last
        of these is what `predict_proba` gives by default. A regressor's output is "prediction".

        A column that is only a cost of the model's goal gets an input too. So does "exposure", if
        the model was fitted with one.

        It needs the `onnx` extra. You can't export a model that has one of these:

        - Free text.
        - Whole numbers too long for a float.
        - A column whose name is empty, or is the name of an output, such as "label".
        - Text with a NUL character or invalid Unicode.
        - Classes of mixed types, or of a type other than text, numbers and booleans.
        - A graph of over 2 GiB.

        Args:
            path: A path, or a binary file object.
            confidence: For a regressor, adds the outputs "lower" and "upper". They are the ends
                that `predict_interval` gives at this confidence.

        Raises:
            ValueError: If the model can't be exported. The message names the cause.
            FileExistsError: If the path holds a file that is neither an ONNX graph nor empty.

        Examples:
            >>> import onnxruntime
            >>> model.to_onnx("fraud.onnx")
            >>> [column.name for column in onnxruntime.InferenceSession("fraud.onnx").get_inputs()]
            ['amount', 'age', 'shop']
        """
        with no_fork:
            from fastelm._formats.onnx import export
        _, notes = self._each(lambda part, _: (None, stale_point_warnings(part)))
        if confidence is not None and not isinstance(self, RegressionModel):
            raise ParameterError(
                f"{named('confidence')} is for a regressor. A classifier takes it with a goal."
            )
        confidence = None if confidence is None else check("confidence", confidence)
        write_contents(path, [warned(export(self._fitted, confidence), notes)])

    def _finish(self, method: str) -> Finish:
        """That method of the head, or of each label's, from scores to answers."""
        if self._fitted.labels is None:
            return getattr(self._fitted.parts[0].head, method)
        return partial(_finish_each, [getattr(part.head, method) for part in self._fitted.parts])

    def _explanations(self) -> list["Explanations"]:
        with no_fork:
            from .explanation import Explanations
        self._explainers = self._explainers or list(map(Explanations, self._fitted.parts))
        return self._explainers

    def _assess(
        self, X: Any, y: Any, positive: Any, weight: Any, **options: Any
    ) -> tuple[Any, list[Warning]]:
        with no_fork:
            from .check import assess_rows
        results, notes = self._each(
            lambda part, y: assess_rows(part, X, y, positive, weight, **options),
            self._columns(X, y, weight),
        )
        return by_label(self._fitted.keys, results), notes

    def _columns(self, X: Any, y: Any, sample_weight: Any) -> list[Any]:
        """Each part's y."""
        if self._fitted.labels is None:
            return [y]
        check_pairing(X, y=y, sample_weight=sample_weight)
        return label_columns(self._fitted.labels, y)

    def _each(
        self,
        work: Callable[[AnyFitted, Any], tuple[Answer, list[Warning]]],
        given: Iterable[Any] | None = None,
    ) -> tuple[list[Answer], list[Warning]]:
        """work(part, its item of `given`) for each part."""
        pairs = zip(self._fitted.parts, given or repeat(None), strict=False)
        return for_each_label(self._fitted.keys, (partial(work, *pair) for pair in pairs))

    def _with(self, parts: Iterable[AnyFitted]) -> Self:
        return type(self)(self._fitted._replace(parts=tuple(parts)))


class SingleModel(BaseModel):
    """A model of one part."""

    __slots__ = ()

    @property
    def report(self) -> Report:
        """The `Report` of the fit: its settings, its cross-validation results and its warnings.

        Examples:
            >>> model.report.method, model.report.seed
            ('auto', 0)
        """
        return self._fitted.parts[0].report

    @property
    def networks(self) -> tuple[Network, ...]:
        """A tuple with the weights of each `Network` that the model uses.

        Boosted networks come last. A regressor's networks give outputs in its targets' units.

        Examples:
            >>> round(sum(network.share for network in model.networks), 6)
            1.0
        """
        shares, scale = self.report.shares, self._head.output_scale
        kept = zip(self._predictor.ensemble.networks, shares[shares > 0].tolist(), strict=True)
        return tuple(_describe(network, share, scale) for network, share in kept)

    @property
    def intercept(self) -> np.ndarray:
        """An array with the constant that the model adds to each output of its networks.

        For a classifier it is minus the threshold. For a regressor it is each target's mean, or
        under the Poisson, gamma and Tweedie losses the logarithm of that.

        Examples:
            >>> model.intercept.shape
            (1,)
        """
        return self._head.intercept.copy()

    def scaled_inputs(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """Encode and scale rows into the numbers that the model's networks read.

        Args:
            X: The rows, in any form that `predict` takes. A result that would fill over half of the
                memory is refused.
            n_jobs: The number of threads. None uses the cores that the process is allowed.

        Returns:
            An array of shape (rows, scaled inputs). One column of `X` can give several inputs.

        Examples:
            >>> Z = model.scaled_inputs(X_new[:4])
            >>> Z.shape == (4, len(model.networks[0].weights))
            True
        """
        view = ScaledInputs(self._predictor.encoding, self._predictor.ensemble)
        return _apply(view, _within_memory(view, X), np.asarray, n_jobs)

    def curves(self) -> dict[str, list[Any]]:
        """Tabulate what each value of each column adds to the answer of an additive model.

        The model must have two classes or one target, and each of its `interaction_constraints`
        must have one column. A row's answer is then the sum of the base and of one contribution for
        each column. That answer is a regressor's prediction, or its logarithm under the Poisson,
        gamma and Tweedie losses. For a classifier it is the log odds of the class that monotone
        constraints refer to: the higher of two numbers or booleans, and otherwise the rarer class.

        A column of numbers has up to 256 values, where its curve bends. Between two of them, a
        straight line comes close to the model. They span all but the most extreme training values,
        and the model may go on changing beyond them. Dates, times and free text have no curve.

        Returns:
            A dict of three lists, "column", "value" and "contribution", which `pandas.DataFrame`
            takes. The first entry is the base. Its column is None, and its value is the class.
            Elsewhere the value None stands for a missing value.

        Examples:
            >>> alone = [[name] for name in X.columns]
            >>> additive = fastelm.fit(X, y, interaction_constraints=alone, random_state=0)
            >>> table = pd.DataFrame(additive.curves())
            >>> table[table["column"] == "shop"]["value"].tolist()
            ['market', 'store', 'web', '(unseen levels)']
        """
        with no_fork:
            from .additive import find_curves
        return warned(*find_curves(self._fitted.parts[0]))

    @property
    def _head(self) -> Any:
        return self._fitted.parts[0].head

    def _summary(self, answers: str) -> str:
        report = self.report
        return (
            f"{type(self).__name__}(method={report.method!r}, {answers}, "
            f"features={self.n_features}, networks={np.count_nonzero(report.shares)}, "
            f"selection_score={report.selection_scores[report.best]:.3f})"
        )


class Classifier(BaseModel):
    __slots__ = ()

    def decision_function(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """Compute the scores from which the model makes its predictions.

        Args:
            X: The rows, in any form that `predict` takes.
            n_jobs: The number of threads. None uses the cores that the process is allowed.

        Returns:
            For two classes, one score for each row, which is above 0 where `classes[1]` is
            predicted. For more classes, a column for each class, and the highest score wins. For a
            multi-label model, a column for each label, which is above 0 where that label is
            predicted.

        Examples:
            >>> scores = model.decision_function(X_new)
            >>> np.array_equal(scores > 0, model.predict(X_new) == 1)
            True
        """
        return _apply(self._predictor, X, self._finish("flat_margins"), n_jobs)

    def predict_proba(
        self,
        X: Any,
        *,
        prior: Literal["decision", "observed"] = "observed",
        n_jobs: int | None = None,
    ) -> Any:
        """Estimate the probability of each class, or of each label, for each row.

        The probabilities are calibrated on the out-of-fold scores of the fit, or on the rows that
        were last given to `recalibrate` with labels.

        Args:
            X: The rows, in any form that `predict` takes.
            prior: "observed" gives real probabilities: if 1% of the rows are positive, they average
                about 0.01. A goal doesn't change them, so an alert may have a probability far below
                0.5. "decision" shifts them so that the likeliest class is always the predicted one,
                for tools that rely on that.
            n_jobs: The number of threads. None uses the cores that the process is allowed.

        Returns:
            An array with a column for each class, in the order of `classes`. For a multi-label
            model it has a column for each label, and a row needn't add up to 1.

        Examples:
            >>> probabilities = model.predict_proba(X_new)
            >>> probabilities.shape
            (600, 2)
            >>> round(float(probabilities[:, 1].mean()), 1)
            0.1
        """
        method = (
            "observed_probabilities" if check("prior", prior) == "observed" else "probabilities"
        )
        return _apply(self._predictor, X, self._finish(method), n_jobs)

    def recalibrate(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, n_jobs: int | None = None
    ) -> Self:
        """Set the probabilities and the threshold again on recent rows, without retraining.

        With labels, the probabilities are calibrated on these rows, and the model's goal is met on
        them. If the model has no goal, its threshold is tuned again for the G-mean. The exceptions
        are the published methods and a `class_weight` dict, which tune no threshold. Without
        labels, the probabilities stay as they are and only a `flag_rate` goal can be met.

        From then on, `check` and `at_operating_point` use these rows' scores in place of the
        earlier ones. Rows without labels are used only for a `flag_rate` goal. Other goals still
        use the last rows that had labels. The networks don't change, so this can't repair a model
        that ranks rows badly.

        Args:
            X: A fair sample of the rows that are to come, in any form that `fit` takes. Don't pass
                training rows, or only the rows that were reviewed. The model stores their scores,
                and merges neighbouring scores if there are over 100,000 rows.
            y: Their labels, which must include every class. You get a warning if a class has few
                rows, or if the rare class is far more common than it was.
            sample_weight: A weight for each row.
            n_jobs: The number of threads. None uses the cores that the process is allowed.

        Returns:
            A new model with the same networks. This model doesn't change.

        Raises:
            ValueError: If the model's goal can't be met on these rows, or needs labels and `y` is
                None.

        Examples:
            >>> recent = model.at_operating_point(flag_rate=0.1).recalibrate(X_new, y_new)
            >>> round(float(recent.predict(X_new).mean()), 2)
            0.1
        """
        with no_fork:
            from .recalibrate import recalibrate
        columns = None if y is None else self._columns(X, y, sample_weight)
        each = self._each(lambda part, y: recalibrate(part, X, y, sample_weight, n_jobs), columns)
        return self._with(warned(*each))


class Model(SingleModel, Classifier):
    """A trained classifier, which you get from `fastelm.fit` or `fastelm.load`.

    A model never changes: methods such as `at_operating_point` return a new one. You can pickle a
    model, and share it between threads.

    Examples:
        >>> model = fastelm.fit(X, y, random_state=0).at_operating_point(flag_rate=0.1)
        >>> alerts = X_new[model.predict(X_new) == 1]
    """

    __module__ = "fastelm"
    __slots__ = ()

    @property
    def classes(self) -> np.ndarray:
        """An array of the classes, sorted. Columns of scores and probabilities are in this order.

        Examples:
            >>> model.classes.tolist()
            [0, 1]
        """
        return self._head.classes

    def at_operating_point(
        self,
        *,
        recall: float | None = None,
        precision: float | None = None,
        false_positive_rate: float | None = None,
        flag_rate: float | None = None,
        costs: Any = None,
        miss_cost: float | str | None = None,
        alert_cost: float | str | None = None,
        confidence: float | None = None,
        positive: Any = None,
    ) -> Self:
        """Move the threshold so that the model meets one goal, without retraining.

        An alert is a row that is predicted as the positive class. The goal is met on the
        out-of-fold scores of the fit, or on the rows that were last given to `recalibrate`. New
        rows miss it about half of the time, unless you give a `confidence`. The new model's
        `report.intervals` gives the range to expect. You get a warning if there are too few rows to
        tell whether the goal will be met.

        Args:
            recall: Catch at least this share of the positive rows, with as few alerts as possible.
            precision: Be right about at least this share of the alerts, and catch as many positive
                rows as that allows.
            false_positive_rate: Raise alerts for at most this share of the rows that aren't
                positive.
            flag_rate: Raise alerts for at most this share of all rows. This is an alert budget.
            costs: Predict the class with the least expected cost. `costs[i][j]` is the cost of
                predicting `classes[j]` for a row of `classes[i]`. A DataFrame is read by the names
                of its rows and columns.
            miss_cost: What it costs to miss a positive row: a number, or the name of a column such
                as a payment's amount. A row gets an alert if its probability times this is above
                `alert_cost`. The column needn't be a feature, but every later row must have a value
                in it. It needs two classes.
            alert_cost: What any alert costs, whether it is right or wrong: a number or a column's
                name.
            confidence: The chance, such as 0.9, with which a goal for a rate must hold on new rows.
                The threshold then keeps a margin, which shrinks as the rows grow. The new rows must
                be like the old ones, and so many that their own luck hardly counts.
            positive: The class that the goal is about. The default is the rarest class. With three
                or more classes, the goal treats all the other classes as one.

        Returns:
            A new model with the same networks. This model doesn't change.

        Raises:
            ValueError: If the goal can't be reached. The message gives the best value that can. A
                goal can be out of reach because many equal rows share the highest score.

        Examples:
            >>> sensitive = model.at_operating_point(recall=0.8)
            >>> low, high = sensitive.report.intervals["recall"]
            >>> low < 0.8 < high
            True

            Let a missed positive row cost 20 times as much as a false alert:

            >>> cheapest = model.at_operating_point(costs=[[0, 1], [20, 0]])

            Keep within a budget nine times in ten, or review a payment wherever that pays:

            >>> safe = model.at_operating_point(flag_rate=0.1, confidence=0.9)
            >>> by_value = model.at_operating_point(miss_cost="amount", alert_cost=5)
        """
        rates = recall, precision, false_positive_rate, flag_rate
        point = dict(zip(RATES, rates, strict=True), costs=costs, positive=positive)
        point |= dict(miss_cost=miss_cost, alert_cost=alert_cost, confidence=confidence)
        goal = as_goal(
            check("operating_point", point), self.classes, positive_code(self._head, None)
        )
        return self._with(warned(*self._each(meet_goal, [goal])))

    def assess(
        self,
        X: Any,
        y: Any,
        by: Any = None,
        *,
        period: str | None = None,
        sample_weight: Any = None,
        positive: Any = None,
        n_jobs: int | None = None,
    ) -> "Assessment":
        """Measure how well the model does, at its current threshold, on rows with known labels.

        On very large data, neighbouring scores are merged to save memory, so ROC AUC and average
        precision are approximate. That happens past a million rows, or when rows times classes
        exceeds 8 million. The other measures stay exact.

        Args:
            X: Rows that the model wasn't trained on, in any form that `fit` takes.
            y: The true labels of those rows. A label matches a class in any usual spelling, so 1
                matches the class "1" of a model that was fitted on a CSV file.
            by: A column's name, or a value for each row. The rows of each value are then also
                measured separately. There may be up to 10,000 different values, or fewer if the
                model has over 44 classes.
            period: Groups the dates in `by` by "day", "week", "month", "quarter" or "year". Weeks
                start on Monday. The dates may be ISO 8601 text, and keep their own time zone.
            sample_weight: A weight for each row.
            positive: The class that precision, recall and alerts refer to. The default is the class
                of the model's goal, or else the rarest class.
            n_jobs: The number of threads. None uses the cores that the process is allowed.

        Returns:
            An `Assessment`.

        Examples:
            >>> result = model.assess(X_new, y_new, by="shop")
            >>> result.roc_auc > 0.7
            True
            >>> sorted(result.segments)
            ['market', 'store', 'web']
        """
        options = dict(by=by, period=period, n_jobs=n_jobs)
        return warned(*self._assess(X, y, positive, sample_weight, **options))

    def __repr__(self) -> str:
        return self._summary(f"classes=[{labels.show(self.classes)}]")


class RegressionModel(SingleModel):
    """A trained regressor, which you get from `fastelm.fit_regressor` or `fastelm.load`.

    A model never changes: `update` returns a new one. You can pickle a model, and share it between
    threads.

    Examples:
        >>> regressor = fastelm.fit_regressor(X, 0.01 * X["amount"], random_state=0)
        >>> regressor.assess(X_new, 0.01 * X_new["amount"]).r2 > 0.9
        True
    """

    __module__ = "fastelm"
    __slots__ = ()

    @property
    def targets(self) -> tuple[Any, ...]:
        """The names of the columns of `y`, or their positions if `y` wasn't a table.

        Examples:
            >>> fastelm.fit_regressor(X[["shop"]], X[["amount", "age"]], random_state=0).targets
            ('amount', 'age')
        """
        return self._head.targets.keys

    def predict(self, X: Any, *, exposure: Any = None, n_jobs: int | None = None) -> Any:
        """Predict the target of each row, or its several targets.

        You get a `DriftWarning` if the rows look very different from the training rows.

        Args:
            X: The rows, in any form that `Model.predict` takes.
            exposure: For a model that was fitted with one: a number for each row, or the name of a
                column. Without it, you get the rate for one unit of exposure.
            n_jobs: The number of threads. None uses the cores that the process is allowed.

        Returns:
            An array with a prediction for each row. It has a column for each target if `y` had
            columns. Dask input gives a lazy Dask array.

        Examples:
            >>> years = np.linspace(0.1, 1, 600)
            >>> rates = fastelm.fit_regressor(X, y, loss="poisson", exposure=years, random_state=0)
            >>> np.allclose(rates.predict(X, exposure=years), rates.predict(X) * years)
            True
        """
        return self._exposed(self._predictor, X, self._head.predictions, exposure, n_jobs)

    def predict_interval(
        self, X: Any, *, confidence: float = 0.9, exposure: Any = None, n_jobs: int | None = None
    ) -> Any:
        """Give each row a range in which its true value is likely to lie.

        The ranges are wider where the model's errors are larger. They rest on the out-of-fold
        errors of the fit, and `update` doesn't change their widths. For a target that is often
        exactly 0, they tend to cover more than the share that you ask for.

        Args:
            X: The rows, in any form that `predict` takes.
            confidence: The share of new rows whose true value should lie in their range. This holds
                over all rows, and only roughly for any one kind of row.
            exposure: As for `predict`. The range is then for the row's total.
            n_jobs: The number of threads. None uses the cores that the process is allowed.

        Returns:
            An array of shape (rows, 2), with the lower and the upper end. If `y` had columns, its
            shape is (rows, targets, 2).

        Raises:
            ValueError: If the fit had too few rows for this confidence, or the model was saved by
                a release that had no intervals.

        Examples:
            >>> regressor = fastelm.fit_regressor(X[["age", "shop"]], X["amount"], random_state=0)
            >>> low, high = regressor.predict_interval(X_new, confidence=0.8).T
            >>> round(float(X_new["amount"].between(low, high).mean()), 1)
            0.8
        """
        spread, own = self._head.checked_spread(), self._predictor
        finish = partial(self._head.intervals, spread.reach(check("confidence", confidence)))
        return self._exposed(
            WithSpread(own.encoding, own.ensemble, spread), X, finish, exposure, n_jobs
        )

    def assess(
        self,
        X: Any,
        y: Any,
        by: Any = None,
        *,
        period: str | None = None,
        sample_weight: Any = None,
        exposure: Any = None,
        n_jobs: int | None = None,
    ) -> "RegressionAssessment":
        """Measure the model's errors on rows whose targets you know.

        Args:
            X: Rows that the model wasn't trained on, in any form that `fit` takes.
            y: The true targets of those rows. A table's columns are matched by name.
            by: A column's name, or a value for each row. The rows of each value are then also
                measured separately. There may be up to 10,000 different values.
            period: Groups the dates in `by` by "day", "week", "month", "quarter" or "year".
            sample_weight: A weight for each row.
            exposure: A number for each row, or a column's name, which a model that was fitted with
                one needs. The measures are then of rates, and each row counts by its exposure.
            n_jobs: The number of threads. None uses the cores that the process is allowed.

        Returns:
            A `RegressionAssessment`.

        Examples:
            >>> regressor = fastelm.fit_regressor(X, X["amount"], loss="gamma", random_state=0)
            >>> result = regressor.assess(X_new, X_new["amount"], by="shop")
            >>> result.deviance_explained > 0.9, sorted(result.segments)
            (True, ['market', 'store', 'web'])
        """
        options = dict(by=by, period=period, exposure=exposure, n_jobs=n_jobs)
        return warned(*self._assess(X, y, None, sample_weight, **options))

    def _exposed(
        self, predictor: Predictor, X: Any, finish: Any, exposure: Any, n_jobs: Any
    ) -> Any:
        if exposure is None:
            return _apply(predictor, X, finish, n_jobs)
        self._head.check_exposure(exposure)
        check_pairing(X, exposure=exposure)
        with no_fork:
            from fastelm._rows.reading import per_row_values
        return _apply(
            predictor, X, finish, n_jobs, exposure=per_row_values(X, exposure, "exposure")
        )

    def __repr__(self) -> str:
        return self._summary(f"targets={len(self.targets)}")


class MultiLabelModel(Classifier):
    """A trained classifier for rows that can each have several labels.

    You get one from `fastelm.fit` if `y` is a matrix of 0 and 1, or from `fastelm.load`. Each label
    has its own two-class model, with its own threshold and probabilities. A model never changes.
    You can pickle it, and share it between threads.

    Examples:
        >>> labels = pd.DataFrame({"fraud": y, "large": X["amount"] > 50}).astype(int)
        >>> tagger = fastelm.fit(X, labels, random_state=0)
        >>> tagger.predict(X_new).shape
        (600, 2)
    """

    __module__ = "fastelm"
    __slots__ = ("_models",)

    @property
    def labels(self) -> tuple[Any, ...]:
        """The names of the columns of `y`, or their positions if `y` wasn't a table.

        Examples:
            >>> labels = pd.DataFrame({"fraud": y, "large": X["amount"] > 50}).astype(int)
            >>> fastelm.fit(X, labels, random_state=0).labels
            ('fraud', 'large')
        """
        return self._fitted.keys or ()

    @property
    def models(self) -> Mapping[Any, Model]:
        """A mapping from each label to its own `Model`, for its report, networks and plots.

        Examples:
            >>> labels = pd.DataFrame({"fraud": y, "large": X["amount"] > 50}).astype(int)
            >>> fastelm.fit(X, labels, random_state=0).models["fraud"].classes.tolist()
            [0, 1]
        """
        if not hasattr(self, "_models"):
            self._models = [Model(FittedModel((part,))) for part in self._fitted.parts]
        return MappingProxyType(by_label(self.labels, self._models))

    def at_operating_point(
        self,
        *,
        recall: Any = None,
        precision: Any = None,
        false_positive_rate: Any = None,
        flag_rate: Any = None,
        costs: Any = None,
        confidence: float | None = None,
    ) -> Self:
        """Move the labels' thresholds so that each meets a goal, without retraining.

        Give one of the arguments. A single value sets that goal for every label. A dict from label
        to value sets it for those labels, and leaves the others alone. An alert is a row for which
        the label is predicted. `Model.at_operating_point` says how closely new rows meet a goal.

        Args:
            recall: Catch at least this share of the rows that have the label.
            precision: Be right about at least this share of the alerts.
            false_positive_rate: Raise alerts for at most this share of the rows without the label.
            flag_rate: Raise alerts for at most this share of all rows.
            costs: Make the prediction with the least expected cost. `costs[i][j]` is the cost of
                predicting j when the truth is i, where i and j are 0 or 1.
            confidence: The chance with which each label's goal for a rate must hold on new rows.

        Returns:
            A new model with the same networks. This model doesn't change.

        Examples:
            >>> labels = pd.DataFrame({"fraud": y, "large": X["amount"] > 50}).astype(int)
            >>> tagger = fastelm.fit(X, labels, random_state=0)
            >>> tagger = tagger.at_operating_point(recall={"fraud": 0.8})
            >>> tagger.models["large"].report.operating_point is None
            True
        """
        rates = recall, precision, false_positive_rate, flag_rate
        point = dict(zip(RATES, rates, strict=True), costs=costs, confidence=confidence)
        goals = label_goals(point, self.labels, self._fitted.parts[0].head.classes)
        return self._with(warned(*self._each(meet_goal, goals)))

    def __repr__(self) -> str:
        method, shown = self._fitted.parts[0].report.method, list_names(self.labels)
        return f"MultiLabelModel(method={method!r}, labels=[{shown}], features={self.n_features})"


AnyModel = Model | RegressionModel | MultiLabelModel


def load(path: File, *, max_bytes: int = 2**31) -> Any:
    """Open a model that `save` wrote, in this release or an earlier one.

    The file holds no code, and loading runs nothing from it.

    Args:
        path: A path, or a binary file object. A file object is read from its current position to
            its end, and is left open.
        max_bytes: The size of the largest file to accept, once it is decompressed. The default is
            2 GiB.

    Returns:
        The `Model`, `RegressionModel` or `MultiLabelModel` that was saved.

    Raises:
        ValueError: If the file is damaged or too large, or comes from a newer release. It is also
            raised if the model uses a time zone that this machine doesn't know.

    Examples:
        >>> model.save("fraud.elm")
        >>> loaded = fastelm.load("fraud.elm")
        >>> np.array_equal(loaded.predict(X_new), model.predict(X_new))
        True
    """
    return as_model(read_model(path, check("max_bytes", max_bytes)))


def as_model(fitted: FittedModel) -> AnyModel:
    if fitted.labels:
        return MultiLabelModel(fitted)
    return Model(fitted) if isinstance(fitted.parts[0].head, ClassHead) else RegressionModel(fitted)


def _finish_each(finishes: list[Finish], scores: np.ndarray) -> np.ndarray:
    """A column for each label. Of a label's two probabilities, it is the second."""
    each = (finish(scores[:, [at]]) for at, finish in enumerate(finishes))
    return np.column_stack([own if own.ndim == 1 else own[:, 1] for own in each])


def _apply(predictor: Predictor, X: Any, finish: Finish, n_jobs: Any, **per_row: Any) -> Any:
    """`per_row` may have an exposure, which `finish` then gets after the scores."""
    n_jobs = None if n_jobs is None else check("n_jobs", n_jobs)  # one row takes microseconds
    score: Any = partial(_apply_exposed, predictor) if per_row else predictor.apply
    if type(X) is list or not is_dask(X):
        return score(finish, n_jobs, X, *per_row.values())
    with no_fork:
        from fastelm._rows.dask import map_partitions

    score = partial(score, finish, 1)  # Dask's own threads are the parallelism
    empty, encoder = predictor.nothing(finish), predictor.encoding.encoder
    return map_partitions(score, X, empty, encoder.encode, **per_row)


def _apply_exposed(predictor: Predictor, finish: Any, n_jobs: Any, X: Any, exposure: Any) -> Any:
    scores = predictor.apply(np.asarray, n_jobs, X)
    return finish(scores, labels.as_weights(exposure, len(scores), name="exposure"))


def _within_memory(predictor: Predictor, X: Any) -> Any:
    """X, unless the scores of its rows would be too large. A model may have 100,000 nodes."""
    if is_dask(X) or lone_record(X) or (type(X) is list and not X):
        return X
    features = as_features(X)
    n_bytes = np.dtype(np.float64).itemsize * features.n_rows * predictor.n_outputs
    result = f"{features.n_rows:,} rows of {predictor.n_outputs:,} columns"
    check_result_size(n_bytes, result, "Give fewer rows at a time.")
    return features
