import math
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as sk

from capsgnn.errors import InputError
from capsgnn.training.metrics import (
    check_metric,
    default_metric,
    effective_rows,
    official_scorer,
    score,
    standard_error,
)
from tests.training.samples import random_graphs, with_targets


def labelled(values, kind):
    return with_targets(random_graphs([0] * len(values)), values, kind)


def with_gaps(values, random):
    return np.where(random.random(values.shape) < 0.2, np.nan, values)


@pytest.mark.parametrize("classes", [2, 4])
def test_scores_of_classes_are_those_of_scikit_learn(classes):
    random = np.random.default_rng(0)
    truth, chances = random.integers(classes, size=99), random.dirichlet([1] * classes, 99)
    chosen, ranked = chances.argmax(1), chances[:, 1] if classes == 2 else chances
    expected = {
        "accuracy": sk.accuracy_score(truth, chosen),
        "balanced_accuracy": sk.balanced_accuracy_score(truth, chosen),
        "f1": sk.f1_score(truth, chosen, average="binary" if classes == 2 else "macro"),
        "roc_auc": sk.roc_auc_score(truth, ranked, multi_class="ovr"),
        "average_precision": sk.average_precision_score(truth, ranked),
    }
    found = {name: score(name, "classes", truth, chances) for name in expected}
    assert found == pytest.approx(expected)


def test_missing_labels_count_for_nothing():
    truth = np.array([[1, np.nan, np.nan], [0, 1, np.nan], [np.nan, 0, np.nan], [0, 1, np.nan]])
    chances = np.array([[0.9, 0.9, 0.9], [0.6, 0.8, 0.9], [0.99, 0.3, 0.9], [0.1, 0.2, 0.9]])
    assert score("accuracy", "multilabel", truth, chances) == pytest.approx(2 / 3)
    assert score("roc_auc", "multilabel", truth, chances) == pytest.approx(0.75)
    errors = [(0.1 + 0.6 + 0.1) / 3, (0.2 + 0.3 + 0.8) / 3]
    assert score("mae", "regression", truth, chances) == pytest.approx(np.mean(errors))


def test_a_ranking_of_one_class_is_undefined():
    assert math.isnan(score("roc_auc", "classes", np.array([1, 1]), np.eye(2)))


def test_the_default_metric_fits_the_training_targets():
    assert default_metric(labelled([0] * 8 + [1] * 2, "classes")) == "accuracy"
    unbalanced = labelled([0] * 9 + [1] * 2, "classes")
    assert default_metric(unbalanced) == "roc_auc"
    assert default_metric(unbalanced, np.arange(6, 11)) == "accuracy"
    assert default_metric(replace(unbalanced, metric="f1")) == "f1"
    assert default_metric(labelled(np.eye(2), "multilabel")) == "roc_auc"
    assert default_metric(labelled([0.5, 2.0], "regression")) == "rmse"


def test_a_metric_of_another_task_is_refused():
    with pytest.raises(InputError, match=r"accuracy cannot score regression.*rmse, mae, r2"):
        check_metric("accuracy", "regression")


@pytest.mark.parametrize(
    ("name", "metric", "kind", "columns"),
    [
        ("ogbg-molhiv", "roc_auc", "classes", 2),
        ("ogbg-moltox21", "roc_auc", "multilabel", 12),
        ("ogbg-molesol", "rmse", "regression", 1),
    ],
)
def test_ogb_sets_are_scored_by_its_evaluator_which_agrees_with_ours(name, metric, kind, columns):
    random = np.random.default_rng(0)
    predicted, truth = random.random((50, columns)), random.integers(2, size=(50, columns))
    truth = truth[:, 0] if kind == "classes" else with_gaps(truth, random)
    examples = replace(labelled(truth, kind), evaluator=name, metric=metric)
    official = official_scorer(examples, metric)
    assert official is not None
    assert official_scorer(examples, "f1") is None
    ours = score(metric, kind, truth, predicted)
    assert score(metric, kind, truth, predicted, official=official) == pytest.approx(ours)


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "roc_auc"])
@pytest.mark.parametrize("positives", [[20], [500], [15, 60, 300]])
def test_the_standard_error_is_near_the_spread_of_scores_however_rare_a_class(metric, positives):
    truth = (np.arange(1000)[:, None] < positives) * 1.0
    truth[-100:, 1:] = np.nan
    random = np.random.default_rng(0)
    guesses = np.nan_to_num(truth) + random.normal(size=(100, *truth.shape))
    scores = [score(metric, "multilabel", truth, guess) for guess in guesses]
    error = standard_error(metric, effective_rows(metric, truth), np.mean(scores))
    assert 0.55 < error / np.std(scores) < 1.8


def test_effective_rows_are_all_rows_when_classes_are_even_or_the_score_is_undefined():
    assert effective_rows("f1", np.arange(60) % 3) == pytest.approx(60)
    assert effective_rows("roc_auc", np.zeros(7, int)) == 7
    assert effective_rows("roc_auc", np.zeros((0, 2))) == 1
