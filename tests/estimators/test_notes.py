from dataclasses import replace

import numpy as np
import pytest

from capsgnn import GraphClassifier, GraphRegressor
from capsgnn.estimators import notes
from capsgnn.layers import DynamicRouting
from tests.training.samples import coloured_graphs, random_graphs

GRAPHS, Y = coloured_graphs(20), np.arange(20) % 2


@pytest.mark.parametrize(
    ("estimator", "idle"),
    [
        (GraphClassifier(skip=False), ["skip"]),
        (GraphClassifier(routing="uniform", iterations=2), ["iterations"]),
        (GraphClassifier(routing=DynamicRouting(), iterations=2), ["iterations"]),
        (GraphRegressor(sample_size=3, reconstruction=True), ["sample_size", "reconstruction"]),
        (GraphRegressor(preset="paper", routing="uniform", skip=True), []),
        (GraphClassifier(iterations=2, reconstruction=True, sampler="layers", sample_size=3), []),
    ],
)
def test_a_setting_without_effect_is_named(estimator, idle, caplog):
    estimator.set_params(epochs=1).fit(GRAPHS, Y)
    assert [message.split(".")[0] for message in caplog.messages] == [
        f"Not used: the setting {name}" for name in idle
    ]


def test_unseen_categories_are_named_and_counted(caplog):
    def named(features, *values):
        return replace(features, categories=dict.fromkeys(features.categories, values))

    graphs = random_graphs([8] * 20, (["label"], []), (["bond"], []))
    graphs = replace(graphs, nodes=named(graphs.nodes, "1", "2", "3"))
    fitted = GraphClassifier(epochs=1).fit(graphs, Y)
    fitted.predict(graphs)
    assert not caplog.messages

    nodes, edges = named(graphs.nodes, "0", "1", "2"), named(graphs.edges, "a", "y", "x", "unused")
    fitted.predict(replace(graphs, nodes=nodes, edges=edges))
    of_nodes, of_edges = caplog.messages
    assert of_nodes.startswith(f"sample: {(nodes.codes == 0).sum()} of 160 nodes have a value of")
    assert "unknown: '0'. If the labels were renumbered from 0" in of_nodes
    assert f"{(edges.codes > 0).sum()} of {len(edges.codes)} edges have a value of 'bo" in of_edges
    assert of_edges.endswith("unknown: 'x', 'y'.")


def test_unseen_atoms_and_bonds_are_named_as_chemists_know_them(caplog):
    fitted = GraphClassifier(epochs=1).fit(["C" * size + "O" for size in range(1, 21)], Y)
    fitted.predict(["CS", "C#C[O-]"])
    said = {text.split("'")[1]: text.partition("unknown: ")[2] for text in caplog.messages}
    expected = {"atomic_number": "'16'.", "formal_charge": "'-1'.", "bond_type": "'triple'."}
    assert expected.items() <= said.items()


def test_graphs_too_large_for_walks_are_counted(classifier, caplog, monkeypatch):
    monkeypatch.setattr(notes, "MOST_NODES", 9)
    with caplog.at_level("INFO", "capsgnn"):
        classifier.predict(random_graphs([9, 10, 11], (["colour"], [])))
    (message,) = caplog.messages
    assert "2 of 3 graphs have over 9 nodes" in message
