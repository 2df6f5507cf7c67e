"""Estimators of graphs, built on `CapsGNN`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from capsgnn.data import as_graphs
from capsgnn.data.batches import GraphBatch, graph_batches
from capsgnn.data.features import Columns, GraphFeatures
from capsgnn.data.sets import GraphSet
from capsgnn.data.structure import with_memo
from capsgnn.estimators.base import Estimator
from capsgnn.estimators.family import Design, Family
from capsgnn.estimators.labels import Labels
from capsgnn.estimators.notes import note_new_graphs, note_unused_inputs
from capsgnn.estimators.tasks import Classifier, Regressor
from capsgnn.layers import encoder_inputs
from capsgnn.models import CapsGNN
from capsgnn.settings import GraphSettings, Preset


def _design(graphs: GraphSet, rows: np.ndarray, labels: Labels, recipe: Preset) -> Design:
    encoder = recipe.model.get("encoder", "gcn")
    features = GraphFeatures.fit(
        graphs, rows, rich=recipe.rich_features, edge_inputs=encoder_inputs(encoder)
    )
    note_unused_inputs(graphs, features, encoder)
    nodes = int(np.diff(graphs.node_ptr)[rows].sum())
    architecture = {
        "in_channels": features.width,
        "num_classes": len(labels.scale),
        "task": "regression" if labels.kind == "regression" else "classification",
        "max_degree": features.max_degree,
        "node_types": features.nodes.sizes,
        "edge_types": features.edges.sizes,
        "edge_dim": features.edges.width,
        "edge_weights": bool(features.weights),
        "typical_nodes": max(round(nodes / len(rows)), 1),
        "directed": features.directed,
        **recipe.model,
    }
    # New data need not have the edge columns of a model that takes none.
    takes_edges = features.edges != Columns(None, None)
    categorical = (*graphs.nodes.categories, *(graphs.edges.categories if takes_edges else ()))
    options = replace(graphs.options, categorical=categorical, directed=graphs.directed)
    return Design(features, architecture, options, nodes)


def _inputs(batch: GraphBatch) -> dict[str, Any]:
    return {name: value for name, value in batch._asdict().items() if name != "y"}


def _outputs(model: CapsGNN, batch: GraphBatch) -> Tensor:
    return model(**_inputs(batch))


def _capsules(model: CapsGNN, batch: GraphBatch) -> Tensor:
    return model.capsules(**_inputs(batch)).graphs


@dataclass(eq=False, repr=False, kw_only=True)
class GraphEstimator(Estimator):
    """An estimator of graphs. It takes the parameters of `Estimator`, and these.

    Args:
        encoder: `"gcn"`, `"gat"`, `"sage"`, `"gin"`, `"gated"`, `"residual"`, or a function that
            makes a PyG convolution from its input and output widths.
        skip: Whether the encoder has skip connections. `"residual"` always has.
        sampler: `"neighbours"` or `"layers"`, to sample the edges of dense graphs in training.
        sample_size: The size of the sampler's sample.
        attention: Whether the node capsules are scaled by attention.
        coordinates: Whether to use coordinate addition.
    """

    encoder: Any = None
    skip: bool | None = None
    sampler: str | None = None
    sample_size: int | None = None
    attention: bool | None = None
    coordinates: bool | None = None

    _family = Family(
        settings=GraphSettings,
        model=CapsGNN,
        features=GraphFeatures,
        read=lambda X, y, options: with_memo(as_graphs(X, y, options)),
        design=_design,
        batches=graph_batches,
        loss=CapsGNN.loss,
        outputs=_outputs,
        capsules=_capsules,
        note_new=note_new_graphs,
    )


class GraphClassifier(Classifier, GraphEstimator):
    """Classify graphs with `CapsGNN`. See `Estimator` and `GraphEstimator` for the parameters.

    Examples:
        >>> import networkx as nx
        >>> graphs = [shape(n) for n in range(4, 24) for shape in (nx.cycle_graph, nx.star_graph)]
        >>> classifier = GraphClassifier(epochs=20).fit(graphs, ["ring", "star"] * 20)
        >>> classifier.predict([nx.star_graph(9), nx.cycle_graph(30)]).tolist()
        ['star', 'ring']
    """


class GraphRegressor(Regressor, GraphEstimator):
    """Predict quantities of graphs from their graph capsules.

    See `Estimator` and `GraphEstimator` for the parameters.
    """
