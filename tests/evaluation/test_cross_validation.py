import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch

from capsgnn import GraphClassifier, GraphRegressor, ImageClassifier, InputError
from capsgnn.data import as_graphs, structure
from capsgnn.data.splits import make_folds
from capsgnn.evaluation import cross_validate
from capsgnn.training import Run

SHAPES = {"ring": nx.cycle_graph, "star": nx.star_graph}
GRAPHS = [shape(size) for size in range(4, 28) for shape in SHAPES.values()]
CLASSES = np.array(list(SHAPES) * 24)
# Predicted values show any difference between two runs, where predicted classes might hide it.
AMOUNTS = np.array([math.sqrt(len(graph)) + 0.1 for graph in GRAPHS])


def outcome(result):
    return [
        (fold.number, fold.score, fold.epoch, fold.test.tolist(), fold.predictions.tolist())
        for fold in result.folds
    ]


def regress(seed=0, **arguments):
    estimator = GraphRegressor(epochs=4, batch_size=8, random_state=seed, device="cpu")
    return cross_validate(estimator, GRAPHS, AMOUNTS, **{"folds": 3, "jobs": 1} | arguments)


def test_the_scores_are_those_of_the_predictions():
    result = regress()
    errors = [fold.predictions - AMOUNTS[fold.test] for fold in result.folds]
    expected = [np.sqrt(np.mean(error**2)) for error in errors]
    assert result.metric == "rmse"
    assert [fold.score for fold in result.folds] == pytest.approx(expected)
    assert (result.mean, result.std) == pytest.approx((np.mean(expected), np.std(expected)))
    assert [len(fold.epoch_seconds) for fold in result.folds] == [4, 4, 4]


def test_an_easy_task_is_learnt_and_the_estimator_is_left_alone():
    estimator, threads = GraphClassifier(epochs=15, batch_size=8), torch.get_num_threads()
    assert cross_validate(estimator, GRAPHS, CLASSES, folds=3, jobs=1).mean > 0.95
    assert not hasattr(estimator, "classes_")
    assert torch.get_num_threads() == threads


def test_the_result_depends_on_the_seed_and_not_on_the_jobs():
    assert outcome(regress(jobs=1)) == outcome(regress(jobs=2)) != outcome(regress(seed=1))


def test_each_fold_has_a_seed_of_its_own():
    fold = make_folds(as_graphs(GRAPHS, AMOUNTS), 3)[0]
    first, second = regress(folds=[fold, fold]).folds
    assert first.predictions.tolist() != second.predictions.tolist()


@pytest.mark.parametrize(("kind", "y"), [(GraphClassifier, CLASSES), (GraphRegressor, AMOUNTS)])
def test_scrambling_a_test_folds_labels_changes_none_of_its_predictions(kind, y):
    fold = make_folds(as_graphs(GRAPHS, y), 3)[0]
    scrambled = y.copy()
    scrambled[fold.test] = np.random.default_rng(0).choice(y, len(fold.test))
    estimator = kind(epochs=15, batch_size=8, device="cpu")
    true, false = (
        cross_validate(estimator, GRAPHS, labels, folds=[fold]).folds[0]
        for labels in (y, scrambled)
    )
    assert len(set(true.predictions)) > 1
    assert true.predictions.tolist() == false.predictions.tolist()
    assert (true.epoch, true.validation) == (false.epoch, false.validation)
    assert true.score != false.score


def test_one_test_graph_does_not_change_the_prediction_of_another():
    fold = make_folds(as_graphs(GRAPHS, AMOUNTS), 3)[0]
    changed = list(GRAPHS)
    changed[fold.test[0]] = nx.complete_graph(50)
    estimator = GraphRegressor(epochs=2, device="cpu")
    before, after = (
        cross_validate(estimator, graphs, AMOUNTS, folds=[fold]).folds[0].predictions
        for graphs in (GRAPHS, changed)
    )
    assert before[1:] == pytest.approx(after[1:], abs=1e-5)


def test_fit_shares_the_graphs_and_gets_no_test_label():
    graphs, seen = as_graphs(GRAPHS, np.arange(48) + 0.5), []

    class Spy(GraphRegressor):
        def fit(self, X, **arguments):
            seen.append(X)
            return super().fit(X, **arguments)

    result = cross_validate(Spy(epochs=1), graphs, folds=2, jobs=1)
    for fold, given in zip(result.folds, seen, strict=True):
        assert not np.isin(fold.test + 0.5, given.targets.values).any()
        assert given.edge_index is graphs.edge_index


def test_all_folds_report_one_metric_though_each_chooses_its_own():
    y = np.where(np.arange(48) < 9, "rare", "common")
    # 81% of all rows are common, but only 69% of these training rows.
    fold = np.arange(1, 27), np.array([0, 27]), np.arange(28, 48)
    result = cross_validate(GraphClassifier(epochs=1), GRAPHS, y, folds=[fold])
    assert result.metric == "roc_auc"
    assert math.isnan(result.folds[0].score)


def test_folds_without_a_score_are_left_out_of_the_mean(caplog):
    y = np.where(np.arange(48) < 3, "rare", "common")
    result = cross_validate(GraphClassifier(epochs=1), GRAPHS, y, folds=4, jobs=1)
    scores = [fold.score for fold in result.folds]
    assert np.isnan(scores).sum() == 1
    assert result.mean == pytest.approx(np.nanmean(scores))
    assert "1 of the 4 folds have no score" in caplog.text


def test_a_sets_own_split_is_its_fold_unless_folds_are_asked_for(caplog):
    split = np.repeat(["train", "validation", "test"], [30, 8, 10])
    graphs = replace(as_graphs(GRAPHS, CLASSES), split=split)
    (fold,) = cross_validate(GraphClassifier(epochs=1), graphs).folds
    assert fold.test.tolist() == list(range(38, 48))
    result = cross_validate(GraphClassifier(epochs=1), graphs, folds=2, jobs=1)
    assert [len(fold.test) for fold in result.folds] == [24, 24]
    assert "Not used: the split" in caplog.text


def test_images_are_cross_validated():
    images = np.random.default_rng(0).integers(256, size=(12, 17, 17), dtype=np.uint8)
    y = np.arange(12) % 2
    result = cross_validate(ImageClassifier(epochs=1), images, y, folds=2, jobs=2)
    for fold in result.folds:
        assert fold.score == np.mean(fold.predictions == y[fold.test])
        assert fold.ids.tolist() == list(map(str, fold.test))


def test_a_resumed_run_skips_what_was_done_and_equals_an_unbroken_one(tmp_path):
    def stop_in_the_second_fold(done, total, _):
        if done > total / 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        regress(run=Run(checkpoint=tmp_path / "cv", progress=stop_in_the_second_fold))
    fractions = []
    run = Run(tmp_path / "cv", True, progress=lambda done, total, _: fractions.append(done / total))
    assert outcome(regress(run=run)) == outcome(regress())
    assert (fractions[0], fractions[-1]) == (1 / 3, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"jobs": 0}, "jobs is 0"),
        ({"folds": []}, "no folds"),
        ({"folds": [([0, 1], [2])]}, "fold 1 has 2 parts"),
        ({"folds": [([0, 1], [2], [1])]}, "index 1 is in train and again in test"),
    ],
)
def test_wrong_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        regress(**arguments)


def test_folds_and_members_share_the_structural_features_but_calls_do_not(monkeypatch):
    graphs, sizes, describe = as_graphs(GRAPHS, CLASSES), [], structure.describe_nodes

    def counted(node_ptr, *rest):
        sizes.append(len(node_ptr) - 1)
        return describe(node_ptr, *rest)

    monkeypatch.setattr(structure, "describe_nodes", counted)
    for _ in range(2):
        cross_validate(GraphClassifier(epochs=1, ensemble=2), graphs, folds=3, jobs=1)
    assert sizes == [48, 16, 16, 16] * 2
