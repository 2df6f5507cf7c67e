"""What the capsule model's accuracy is set beside."""

import functools
import zipfile
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import FeatureHasher
from torch import Tensor, nn

from capsgnn import GraphClassifier
from capsgnn.data import GraphSet
from capsgnn.data.splits import Fold
from capsgnn.estimators.rows import labelled
from capsgnn.kernels.segments import segment_sum
from capsgnn.layers.encoders.edges import Edges
from capsgnn.models import CapsGNN
from capsgnn.training import metrics

FINGERPRINT_SIZE = 2048


class Pooled(nn.Module):
    """CapsGNN's embedding and encoder, then sum and mean pooling and a perceptron."""

    @functools.wraps(CapsGNN.__init__)  # an estimator reads the defaults from the signature
    def __init__(self, **architecture: Any) -> None:
        super().__init__()
        model = CapsGNN(**architecture)
        self.embedding, self.node_layer = model.embedding, model.node_layer
        self.typical_nodes = architecture["typical_nodes"]
        width = self.node_layer.num_capsules * self.node_layer.dim
        layers = nn.Linear(2 * width, width), nn.ReLU(), nn.Dropout(0.2)
        self.head = nn.Sequential(*layers, nn.Linear(width, architecture["num_classes"]))

    def forward(self, batch: Any) -> Tensor:
        nodes = self.embedding.describe(batch.x, batch.node_type, batch.edge_index, batch.num_nodes)
        edges = [getattr(batch, name) for name in Edges._fields]
        sums = segment_sum(self.node_layer(self.embedding(nodes), *edges).flatten(1), batch.ptr)
        sizes = batch.ptr.diff().clamp(min=1).unsqueeze(1)
        return self.head(torch.cat([sums / self.typical_nodes, sums / sizes], 1))


class PooledClassifier(GraphClassifier):
    """The same features, encoder and schedule with no capsules, under smoothed cross-entropy."""

    _family = replace(
        GraphClassifier._family,
        model=Pooled,
        loss=lambda model, batch: F.cross_entropy(model(batch), batch.y, label_smoothing=0.1),
        outputs=lambda model, batch: model(batch).softmax(1),
    )


def morgan_counts(archive: Path) -> np.ndarray:
    """Morgan count fingerprints of radius 2, for the molecules of an OGB set."""
    from rdkit import Chem
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    with (
        zipfile.ZipFile(archive) as files,
        files.open(f"{archive.stem}/mapping/mol.csv.gz") as table,
    ):
        smiles = pd.read_csv(table, compression="gzip")["smiles"]
    generator, rows = GetMorganGenerator(radius=2, fpSize=FINGERPRINT_SIZE), []
    for text in smiles:
        molecule = Chem.MolFromSmiles(text)
        if molecule is None:  # a few of HIV's have valences that RDKit has come to refuse
            molecule = Chem.MolFromSmiles(text, sanitize=False)
            Chem.SanitizeMol(molecule, Chem.SANITIZE_ALL ^ Chem.SANITIZE_PROPERTIES)
        rows.append(generator.GetCountFingerprintAsNumPy(molecule))
    return np.array(rows, np.float32)


def subtree_counts(graphs: GraphSet) -> np.ndarray:
    """Hashed counts of labelled neighbourhoods up to radius 3, for molecules that lack SMILES."""

    def subtrees(row: int) -> list[str]:
        own = graphs[row]
        labels = [str(code) for code in own.nodes.codes[:, 0]]
        graph = nx.Graph(own.edge_index.T.tolist())
        graph.add_nodes_from((node, {"label": label}) for node, label in enumerate(labels))
        hashes = nx.weisfeiler_lehman_subgraph_hashes(graph, node_attr="label", iterations=3)
        return [*labels, *chain(*hashes.values())]

    hasher = FeatureHasher(FINGERPRINT_SIZE, input_type="string", alternate_sign=False)
    return hasher.transform(map(subtrees, range(len(graphs)))).toarray().astype(np.float32)


def forest_score(x: np.ndarray, graphs: GraphSet, fold: Fold, seed: int) -> float:
    """The test score of 500 trees on the fingerprints `x` of a fold's training graphs."""
    y = np.unique(labelled(graphs).values[:, 0], return_inverse=True)[1]
    forest = RandomForestClassifier(500, random_state=seed)
    forest.fit(x[fold.train].copy("F"), y[fold.train])  # trees read the table by column
    metric = metrics.default_metric(graphs)
    return metrics.score(metric, "classes", y[fold.test], forest.predict_proba(x[fold.test]))
