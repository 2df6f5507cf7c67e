"""How much each node adds to a capsule.

Once routing has settled its couplings, a parent is the weighted sum of its children's votes, times
a positive factor from the squash. So a class capsule is a sum with one term for each node, and a
node's importance is its term's length along that capsule. It takes one pass, and no gradient.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from capsgnn.kernels.segments import segment_index
from capsgnn.layers import DenseCapsules, capsule_length
from capsgnn.layers.routed import RoutedCapsules
from capsgnn.layers.routing import EMRouting, SelfAttentionRouting
from capsgnn.models import CapsGNN
from capsgnn.models.capsgnn import Capsules

_INPUTS = "batch", "ptr", "node_type", "edge_weight", "edge_attr", "edge_type", "num_nodes"


def node_importances(
    model: CapsGNN, data: Any, target: int | Tensor | None = None, *, contrast: bool = True
) -> Tensor:
    """Each node's contribution to a class, `[N]`. It is negative where the node speaks against it.

    A graph's importances add up to the length of the class's capsule, less the mean length of the
    other classes' capsules. In regression they add up to the value, less the last layer's bias.

    Args:
        model: It is run in evaluation mode, and left as it was.
        data: A PyG `Data` or `Batch`, or any object with the same attributes.
        target: The class or regression target, for all graphs or for each, `[B]`. By default, the
            predicted class or the first target.
        contrast: Whether the other classes count. Turn it off for labels that do not compete.

    Examples:
        >>> from torch_geometric.data import Data
        >>> data = Data(torch.eye(3), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]))
        >>> model = CapsGNN(3, 2).eval()
        >>> lengths = model(data.x, data.edge_index)
        >>> total = node_importances(model, data).sum()
        >>> torch.allclose(total, lengths.max() - lengths.min(), atol=1e-6)
        True
    """
    found, owner = routed_capsules(model, data)
    graphs, head = found.graphs, model.head
    with torch.no_grad():
        if target is None:
            target = 0 if found.classes is None else capsule_length(found.classes).argmax(1)
        target = torch.as_tensor(target, device=graphs.device).expand(len(graphs))
        if isinstance(head, DenseCapsules):
            assert found.classes is not None
            classes = found.classes.shape[1]
            signs = F.one_hot(target, classes).to(graphs.dtype)
            if contrast and classes > 1:
                signs = signs - (1 - signs) / (classes - 1)
            along = F.normalize(found.classes, dim=2) * signs.unsqueeze(2)
            each = torch.arange(len(graphs), device=graphs.device)
            along = _pull_back(head, graphs, found.class_couplings, each, found.classes, along)[1]
        else:
            along = head.weight[target].view_as(graphs)
        return _node_terms(model, found, owner, along)


def capsule_importances(model: CapsGNN, data: Any, capsule: int) -> Tensor:
    """Each node's share `[N]` of a graph capsule's length. See `node_importances`."""
    found, owner = routed_capsules(model, data)
    along = torch.zeros_like(found.graphs)
    along[:, capsule] = F.normalize(found.graphs[:, capsule], dim=1)
    with torch.no_grad():
        return _node_terms(model, found, owner, along)


def routed_capsules(model: CapsGNN, data: Any) -> tuple[Capsules, Tensor]:
    """Every level of the model with its couplings, and each node's graph."""
    inputs: dict[str, Any] = {name: getattr(data, name, None) for name in _INPUTS}
    with _evaluating(model):
        found = model.capsules(data.x, data.edge_index, **inputs, return_couplings=True)
    if inputs["batch"] is not None:
        return found, inputs["batch"].long()
    if inputs["ptr"] is not None:
        return found, segment_index(inputs["ptr"], len(found.nodes))
    return found, found.nodes.new_zeros(len(found.nodes), dtype=torch.long)


@contextmanager
def _evaluating(model: CapsGNN) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        for module, training in modes.items():
            module.training = training


def _node_terms(model: CapsGNN, found: Capsules, owner: Tensor, along: Tensor) -> Tensor:
    """Each node's term in the dot product of its graph's capsules with `along [B, P, dim]`."""
    level = found.attended, found.graph_couplings, owner, found.graphs
    children, along = _pull_back(model.graph_layer, *level, along)
    return (children * along).sum((1, 2))


def _pull_back(
    layer: RoutedCapsules,
    children: Tensor,
    couplings: Tensor | None,
    owner: Tensor,
    parents: Tensor,
    along: Tensor,
) -> tuple[Tensor, Tensor]:
    """Turn a linear function of the parents into the same function of the children.

    Args:
        children: `[n, K, in]`, whose rows belong to the sets `owner [n]`.
        couplings: `[n, K, J]`.
        parents: `[B, J, D]`.
        along: The function's coefficients, `[B, J, D]`.

    Returns:
        The children as they vote, and their coefficients.
    """
    assert couplings is not None
    children, matrices = layer.children_and_weight(children)
    weights = _vote_weights(layer, children, couplings)
    weighted = weights.unsqueeze(3) * children.unsqueeze(2)
    pooled = weighted.new_zeros(len(parents), *weighted.shape[1:]).index_add_(0, owner, weighted)
    sums = torch.einsum("bkji,kjid->bjd", pooled, matrices)
    # Whatever the rule and the layer divided or squashed the sums by.
    gains = (parents.norm(dim=2) / sums.norm(dim=2)).nan_to_num(0, 0).unsqueeze(2)
    queries = torch.einsum("kjid,bjd->bkji", matrices, along * gains)
    return children, (weights.unsqueeze(3) * queries[owner]).sum(2)


def _vote_weights(layer: RoutedCapsules, children: Tensor, couplings: Tensor) -> Tensor:
    """Two rules weigh a vote by more than its coupling."""
    if isinstance(layer.routing, SelfAttentionRouting):
        return couplings + layer.routing.priors
    if isinstance(layer.routing, EMRouting):
        return couplings * children.norm(dim=2, keepdim=True).clamp(max=1)
    return couplings
