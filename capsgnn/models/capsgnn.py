"""The capsule graph neural network."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from capsgnn.layers import (
    CapsuleDropout,
    CoordinateCapsules,
    DenseCapsules,
    GraphCapsules,
    NodeAttention,
    NodeCapsules,
    NodeGate,
    Routing,
    capsule_length,
)
from capsgnn.layers.batching import Grouping, group_nodes
from capsgnn.layers.checks import check_not_negative, check_positive, check_shape
from capsgnn.layers.encoders.edges import Edges, warn_unused
from capsgnn.layers.encoders.registry import Encoder
from capsgnn.layers.losses import presence, smoothed_cross_entropy
from capsgnn.layers.routing import resolve_routing
from capsgnn.models.histogram_decoder import HistogramDecoder
from capsgnn.models.node_embedding import NodeEmbedding, Nodes

RECONSTRUCTION_WEIGHT = 0.1

# A graph capsule's typical length at the start, which sets the scale of the next weights.
_GRAPH_LENGTH = 0.3
# Lengths of 0.9 and 0.1 then give odds of 25 to 1, about what smoothed labels ask for.
_LOGIT_SCALE = 4.0

_Encoded = tuple[Nodes, Grouping, Tensor]  # the last is the node capsules


class Capsules(NamedTuple):
    """Every level of a `CapsGNN`. Nodes keep the order in which they were given."""

    nodes: Tensor
    """`[N, K, node_dim]`"""
    attended: Tensor
    """The node capsules scaled by the gate and by attention."""
    graphs: Tensor
    """`[B, P, graph_dim]`; coordinate addition makes them two wider."""
    classes: Tensor | None
    """`[B, C, class_dim]`; None in regression."""
    graph_couplings: Tensor | None
    """`[N, K, P]`, on request."""
    class_couplings: Tensor | None
    """`[B, P, C]`, on request."""


class CapsGNN(nn.Module):
    """Node capsules, routed to graph capsules, routed to classes (Xinyi and Chen 2019).

    The defaults are the published model. `encoder`, `skip`, `edge_weights`, `edge_dim`,
    `edge_types`, `sampler` and `sample_size` are as in `NodeCapsules`.

    Args:
        in_channels: Columns of `x`; 0 for structure only, with `x=None`.
        num_classes: Classes, labels or, in regression, targets.
        categories: The size of each column of an integer `x`. An unseen value embeds as zero.
        node_types: The size of each column of `node_type`, which holds categories beside `x`.
        max_degree: Higher degrees count as this one.
        task: `"regression"` reads values from the graph capsules, with no class capsules.
        directed: Whether incoming and outgoing edges are told apart.
        routing: A rule or its name.
        iterations: For a named rule that iterates.
        reduce: How graph capsules add up nodes. It and `typical_nodes` are as in `GraphCapsules`.
        gate: Whether node capsules are scaled by `NodeGate`.
        attention: Whether node capsules are scaled by `NodeAttention`.
        coordinates: Whether to use coordinate addition (`CoordinateCapsules`).
        reconstruction: Whether the loss includes reconstructing the label and degree histogram.
        cross_entropy: The weight in the loss of a smoothed cross-entropy on the lengths. It does
            not apply to multi-label targets.
        dropout: Of whole input embeddings.
        capsule_dropout: Of whole graph capsules.
        num_layers: Graph convolutions, each of which gives `node_capsules` capsules.
        embedding_dim: Of each category and degree.
        feature_dim: Of all float features together.

    Examples:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> data = Data(torch.eye(3), torch.tensor([[0, 1], [1, 0]]), y=torch.tensor([1]))
        >>> model = CapsGNN(3, 2)
        >>> model(data.x, data.edge_index).shape
        torch.Size([1, 2])
        >>> model.loss(data).backward()
    """

    histogram_offsets: Tensor

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        *,
        categories: Sequence[int] | None = None,
        node_types: int | Sequence[int] | None = None,
        max_degree: int = 64,
        task: str = "classification",
        encoder: Encoder = "gcn",
        skip: bool = False,
        directed: bool = False,
        edge_weights: bool = False,
        edge_dim: int = 0,
        edge_types: int | Sequence[int] | None = None,
        sampler: str | None = None,
        sample_size: int = 10,
        routing: str | Routing = "dynamic",
        iterations: int = 3,
        reduce: str = "mean",
        typical_nodes: int = 30,
        gate: bool = False,
        attention: bool = True,
        coordinates: bool = False,
        reconstruction: bool = True,
        cross_entropy: float = 0.0,
        dropout: float = 0.3,
        capsule_dropout: float = 0.0,
        num_layers: int = 5,
        node_capsules: int = 2,
        node_dim: int = 8,
        graph_capsules: int = 16,
        graph_dim: int = 8,
        class_dim: int = 8,
        embedding_dim: int = 8,
        feature_dim: int = 8,
    ) -> None:
        super().__init__()
        check_positive(num_classes=num_classes)
        if task not in ("classification", "regression"):
            raise ValueError(f"task must be 'classification' or 'regression'; got {task!r}")
        check_not_negative("cross_entropy", cross_entropy)
        rule = resolve_routing(routing, iterations)
        self.embedding = NodeEmbedding(
            in_channels,
            categories,
            node_types,
            max_degree,
            directed,
            embedding_dim,
            feature_dim,
            dropout,
        )
        self.node_layer = NodeCapsules(
            self.embedding.out_channels,
            num_layers,
            node_capsules,
            node_dim,
            encoder=encoder,
            skip=skip,
            directed=directed,
            edge_weights=edge_weights,
            edge_dim=edge_dim,
            edge_types=edge_types,
            sampler=sampler,
            sample_size=sample_size,
        )
        channels, length = self.node_layer.num_capsules, self.node_layer.typical_length
        self.gate = NodeGate(channels, node_dim) if gate else None
        self.attention = NodeAttention(channels, node_dim) if attention else None
        self.graph_layer = (CoordinateCapsules if coordinates else GraphCapsules)(
            channels,
            node_dim,
            graph_capsules,
            graph_dim,
            rule,
            reduce,
            child_length=length / (1 + gate),
            typical_nodes=typical_nodes,
        )
        self.dropout, self.cross_entropy = CapsuleDropout(capsule_dropout), cross_entropy

        width = graph_dim + 2 * coordinates
        self.head: DenseCapsules | nn.Linear
        self.decoder = None
        if task == "regression":
            self.head = nn.Linear(graph_capsules * width, num_classes)
            return
        self.head = DenseCapsules(
            graph_capsules, width, num_classes, class_dim, rule, child_length=_GRAPH_LENGTH
        )
        if reconstruction:
            # The constant, which is the last column and the table's last row, gets no bin.
            rows = len(self.embedding.table) - 1
            offsets = self.embedding.offsets.clamp(max=rows)
            self.register_buffer("histogram_offsets", offsets, persistent=False)
            self.decoder = HistogramDecoder(class_dim, self.embedding.features + rows)

    def reset_parameters(self) -> None:
        for module in self.children():
            if module is not self.dropout:
                module.reset_parameters()  # type: ignore[operator]

    def forward(
        self,
        x: Tensor | None,
        edge_index: Tensor,
        batch: Tensor | None = None,
        *,
        node_type: Tensor | None = None,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        edge_type: Tensor | None = None,
        ptr: Tensor | None = None,
        num_graphs: int | None = None,
        num_nodes: int | None = None,
    ) -> Tensor:
        """The class capsules' lengths `[B, C]`, or in regression the values. See `capsules`."""
        edges = Edges(edge_index, edge_weight, edge_attr, edge_type)
        found = self._climb(self._encode(x, node_type, edges, batch, ptr, num_graphs, num_nodes))
        return self._values(found) if found.classes is None else capsule_length(found.classes)

    def capsules(
        self,
        x: Tensor | None,
        edge_index: Tensor,
        batch: Tensor | None = None,
        *,
        node_type: Tensor | None = None,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        edge_type: Tensor | None = None,
        ptr: Tensor | None = None,
        num_graphs: int | None = None,
        num_nodes: int | None = None,
        return_couplings: bool = False,
    ) -> Capsules:
        """Every level's capsules and, on request, the couplings.

        Args:
            x: Float features or, with `categories`, integer ones, `[N, in_channels]`.
            edge_index: `[2, E]`, with an undirected edge in both directions.
            batch: Each node's graph. It, `ptr` and `num_graphs` are as in `GraphCapsules`.
            node_type: Categories `[N]` or `[N, len(node_types)]`.
            edge_weight: `[E]`. It, `edge_attr` and `edge_type` are as in `NodeCapsules`.
            num_nodes: Needed only if nothing else gives `N`.
        """
        edges = Edges(edge_index, edge_weight, edge_attr, edge_type)
        encoded = self._encode(x, node_type, edges, batch, ptr, num_graphs, num_nodes)
        return self._climb(encoded, return_couplings)

    def loss(self, data: Any) -> Tensor:
        """The training loss of a PyG `Data` or `Batch`, or any object with the same attributes.

        It is the rule's loss plus 0.1 times the reconstruction error or, in regression, the mean
        squared error. `data.y` is class indices `[B]`, or floats `[B, C]` with NaN for missing.
        """

        def get(name: str) -> Any:
            return getattr(data, name, None)

        def real(rows: Tensor) -> Tensor:
            return rows[:-1] if padded else rows

        padded = get("ends_in_padding")  # see `capsgnn.data.padding`
        x, node_type, target = get("x"), get("node_type"), get("y")
        if target is None:
            raise ValueError("data.y must hold the targets; got None")
        num_nodes = get("num_nodes") if x is None and node_type is None else None
        edges = Edges(data.edge_index, get("edge_weight"), get("edge_attr"), get("edge_type"))
        encoded = self._encode(x, node_type, edges, get("batch"), get("ptr"), None, num_nodes)
        found = self._climb(encoded)
        if found.classes is None:
            return _squared_error(real(self._values(found)), real(target))

        lengths = capsule_length(found.classes)
        if target.dim() == 2 and target.shape[1] == 1 < lengths.shape[1]:
            target = target.squeeze(1)  # OGB keeps class indices in a column
        present = presence(target, lengths)
        loss = self.graph_layer.routing.loss(real(lengths), real(present))
        if self.cross_entropy and target.dim() == 1 and target.shape[0]:
            entropy = smoothed_cross_entropy(real(lengths), real(target), _LOGIT_SCALE)
            loss = loss.add(entropy, alpha=self.cross_entropy)
        if self.decoder is None:
            return loss
        nodes, grouping, _ = encoded
        numbers = None if nodes.numbers is None else grouping.sort(nodes.numbers.detach())
        error = self.decoder.loss(
            real(found.classes),
            real(present),
            numbers,
            grouping.sort(nodes.codes),
            self.histogram_offsets,
            grouping.ptr,
        )
        return loss.add(error, alpha=RECONSTRUCTION_WEIGHT)

    def _encode(
        self,
        x: Tensor | None,
        node_type: Tensor | None,
        edges: Edges,
        batch: Tensor | None,
        ptr: Tensor | None,
        num_graphs: int | None,
        num_nodes: int | None,
    ) -> _Encoded:
        if num_nodes is None:
            counts = [rows.shape[0] for rows in (x, node_type, batch) if rows is not None]
            if counts:
                num_nodes = counts[0]
            elif ptr is not None:
                num_nodes = int(ptr[-1])
            else:
                raise ValueError("x=None needs batch or num_nodes; got neither")
        if node_type is not None:
            if x is not None and self.embedding.features:
                x = x.nan_to_num()  # `HeteroData.to_homogeneous` writes NaN for a type without x
            if not self.embedding.type_columns:
                warn_unused("node_type", "give the model node_types=(how many there are)")
                node_type = None
        nodes = self.embedding.describe(x, node_type, edges.edge_index, num_nodes)
        grouping = group_nodes(nodes.codes, batch, ptr, num_graphs)
        vectors = self.embedding(nodes)
        capsules = self.node_layer(vectors, *edges, batch=batch, ptr=ptr, num_graphs=num_graphs)
        return nodes, grouping, capsules

    def _climb(self, encoded: _Encoded, return_couplings: bool = False) -> Capsules:
        def route(layer: DenseCapsules | GraphCapsules, children: Tensor, **sets: Any) -> Any:
            if return_couplings:
                return layer.route(children, **sets, return_couplings=True)
            return layer(children, **sets), None

        _, grouping, node_capsules = encoded
        attended = grouping.sort(node_capsules)
        if self.gate is not None:
            attended = self.gate(attended)
        if self.attention is not None:
            attended = self.attention(attended, ptr=grouping.ptr)
        graphs, graph_couplings = route(self.graph_layer, attended, ptr=grouping.ptr)
        if graph_couplings is not None:
            graph_couplings = grouping.unsort(graph_couplings)
        classes = class_couplings = None
        if isinstance(self.head, DenseCapsules):
            classes, class_couplings = route(self.head, self.dropout(graphs))
        attended = grouping.unsort(attended)
        return Capsules(node_capsules, attended, graphs, classes, graph_couplings, class_couplings)

    def _values(self, found: Capsules) -> Tensor:
        return self.head(self.dropout(found.graphs).flatten(1))


def _squared_error(values: Tensor, target: Tensor) -> Tensor:
    """The mean over the targets that are not NaN."""
    target = target.unsqueeze(1) if target.dim() == 1 else target
    check_shape("data.y", target, *values.shape)
    known = ~target.isnan()
    return ((values - target.nan_to_num()) * known).square().sum() / known.sum().clamp(min=1)
