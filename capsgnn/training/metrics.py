"""Scores of predictions, averaged over the targets. Missing labels count for nothing."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from capsgnn.data.ogb_import import import_ogb
from capsgnn.data.sets import Examples, Kind
from capsgnn.errors import InputError

# Above this share for one class, always naming it would get a flattering accuracy.
UNBALANCED = 0.8
# Above this probability, a label is predicted to be present.
THRESHOLD = 0.5

Scorer = Callable[[np.ndarray, np.ndarray], float]


class Metric(NamedTuple):
    """How one target is scored.

    Attributes:
        takes: `"decisions"`, `"probabilities"` or `"values"`.
        sign: 1 if a higher score is better, otherwise -1.
    """

    function: Scorer
    takes: str
    sign: int = 1


def _accuracy(truth: np.ndarray, decisions: np.ndarray) -> float:
    return float(np.mean(truth == decisions))


def _balanced_accuracy(truth: np.ndarray, decisions: np.ndarray) -> float:
    return float(np.mean([np.mean(decisions[truth == name] == name) for name in np.unique(truth)]))


def _f1(truth: np.ndarray, decisions: np.ndarray) -> float:
    return metrics.f1_score(truth, decisions, zero_division=np.nan)


METRICS = {
    "accuracy": Metric(_accuracy, "decisions"),
    "balanced_accuracy": Metric(_balanced_accuracy, "decisions"),
    "f1": Metric(_f1, "decisions"),
    "roc_auc": Metric(metrics.roc_auc_score, "probabilities"),
    "average_precision": Metric(metrics.average_precision_score, "probabilities"),
    "rmse": Metric(metrics.root_mean_squared_error, "values", sign=-1),
    "mae": Metric(metrics.mean_absolute_error, "values", sign=-1),
    "r2": Metric(metrics.r2_score, "values"),
}


def effective_rows(metric: str, truth: np.ndarray) -> float:
    """How many rows the metric is as certain as: rare classes that count in full make it fewer.

    >>> truth = np.array([0] * 90 + [1] * 10)
    >>> effective_rows("accuracy", truth), round(effective_rows("roc_auc", truth))
    (100, 36)
    """
    if METRICS[metric].takes == "values":
        return max(len(truth), 1)
    if metric == "accuracy":
        return max(int((~np.isnan(truth)).sum()), 1)
    found = [np.unique(c[~np.isnan(c)], return_counts=True)[1] for c in np.atleast_2d(truth.T)]
    counts = [count for column in found if len(column) > 1 for count in column.tolist()]
    # The variance of a mean of proportions, one for each class of each target.
    return len(counts) ** 2 / sum(1 / count for count in counts) if counts else max(len(truth), 1)


def standard_error(metric: str, rows: float, score: float) -> float:
    """Roughly, for a score on `rows` rows: as for a proportion or, of an error, a deviation."""
    if METRICS[metric].sign < 0:
        return score / math.sqrt(2 * rows)
    # A perfect score on a few rows is no certainty. The bound is that of Agresti and Coull (1998).
    share = max(min(score, 1 - score), 2 / (rows + 4))
    return math.sqrt(share * (1 - share) / rows)


def default_metric(examples: Examples, rows: np.ndarray | slice = slice(None)) -> str:
    """The set's own metric, or else one that fits the targets of its training `rows`."""
    targets = examples.targets
    if targets is None:
        raise InputError(f"{examples.source} has no labels, so there is nothing to score.")
    if examples.metric is not None and _fits(examples.metric, targets.kind):
        return examples.metric
    if targets.kind == "classes":
        counts = np.unique(targets.values[rows], return_counts=True)[1]
        return "roc_auc" if counts.max() / counts.sum() > UNBALANCED else "accuracy"
    return "rmse" if targets.kind == "regression" else "roc_auc"


def check_metric(name: str, kind: Kind) -> None:
    """Refuse a metric that cannot score this kind of target."""
    if not _fits(name, kind):
        fitting = ", ".join(other for other in METRICS if _fits(other, kind))
        raise InputError(f"The metric {name} cannot score {kind}. Choose one of: {fitting}.")


def _fits(name: str, kind: Kind) -> bool:
    return name in METRICS and (METRICS[name].takes == "values") == (kind == "regression")


def score(
    name: str,
    kind: Kind,
    truth: np.ndarray,
    predicted: np.ndarray,
    *,
    positive: int = 1,
    official: Scorer | None = None,
) -> float:
    """Score predictions, or give NaN if the metric is undefined, as ROC-AUC is for one class.

    Args:
        truth: Class indices `[n]`, or `[n, T]` with NaN for a missing value.
        predicted: Probabilities `[n, C]` or `[n, T]`, or for regression values `[n, T]`.
        positive: Which of two classes F1 and the rankings are about.
        official: Scores all targets at once, in place of the metric's own function.

    >>> score("accuracy", "classes", np.array([0, 1]), np.array([[0.9, 0.1], [0.6, 0.4]]))
    0.5
    """
    function, takes, _ = METRICS[name]
    if kind == "classes":
        classes = np.arange(predicted.shape[1])
        if function in (_accuracy, _balanced_accuracy):
            return function(truth, predicted.argmax(1)) if len(truth) else math.nan
        if takes == "decisions":
            predicted = predicted.argmax(1)[:, None] == classes
        against_rest = [positive] if len(classes) == 2 else classes
        truth, predicted = (truth[:, None] == against_rest) * 1.0, predicted[:, against_rest]
    if takes == "decisions":
        predicted = predicted > THRESHOLD

    needed = 2 if takes == "probabilities" or name == "r2" else 1
    columns = [
        (values[known], predictions[known])
        for values, predictions, known in zip(truth.T, predicted.T, ~np.isnan(truth.T), strict=True)
        if len(np.unique(values[known])) >= needed
    ]
    if official is not None and columns:
        return official(truth, predicted)
    scores = [value for column in columns if not math.isnan(value := function(*column))]
    return float(np.mean(scores)) if scores else math.nan


def official_scorer(examples: Examples, name: str) -> Scorer | None:
    """The Open Graph Benchmark's evaluator, if `examples` is its set and `name` its metric."""
    if examples.evaluator is None or examples.metric != name or examples.targets is None:
        return None
    evaluator = import_ogb("ogb.graphproppred").Evaluator(examples.evaluator)
    if evaluator.num_tasks != len(examples.targets.names):
        return None

    def evaluate(truth: np.ndarray, predicted: np.ndarray) -> float:
        return float(evaluator.eval({"y_true": truth, "y_pred": predicted})[evaluator.eval_metric])

    return evaluate
