"""Capsules of whole graphs."""

from torch import Tensor

from capsgnn.layers.batching import group_nodes
from capsgnn.layers.checks import check_positive, check_shape
from capsgnn.layers.routed import RoutedCapsules
from capsgnn.layers.routing import Routing
from capsgnn.layers.routing.votes import ImplicitVotes

# What a sum of votes is divided by: this power of the node count.
_POWERS = {"mean": 1.0, "sqrt": 0.5, "sum": 0.0}


class GraphCapsules(RoutedCapsules):
    """Route node capsules `[N, K, in_dim]` to graph capsules `[B, P, out_dim]`.

    As in Xinyi and Chen (2019), all nodes share `weight [K, P, in_dim, out_dim]`. The votes are
    never stored, so a node's memory does not grow with `P`. An empty graph gives zeros.

    Args:
        in_capsules: Capsules of a node, `K`.
        out_capsules: Capsules of a graph, `P`.
        routing: A rule or its name.
        reduce: `"mean"` divides each sum of votes by the node count; `"sum"` lets the layer count.
            `"sqrt"` divides by its square root, which still counts but suits a wide range of sizes.
        child_length: The typical length of a node capsule, which sets the initial weights' scale.
        typical_nodes: The typical graph size, which sets that scale too unless `reduce="mean"`.

    Examples:
        >>> import torch
        >>> layer = GraphCapsules(10, 8, 16, 8)
        >>> layer(torch.randn(5, 10, 8), batch=torch.tensor([0, 0, 1, 1, 1])).shape
        torch.Size([2, 16, 8])
    """

    def __init__(
        self,
        in_capsules: int,
        in_dim: int,
        out_capsules: int,
        out_dim: int,
        routing: str | Routing = "dynamic",
        reduce: str = "mean",
        *,
        child_length: float = 0.85,
        typical_nodes: int = 30,
    ) -> None:
        check_positive(in_capsules=in_capsules, typical_nodes=typical_nodes)
        if reduce not in _POWERS:
            raise ValueError(f"reduce must be 'mean', 'sqrt' or 'sum'; got {reduce!r}")
        rows = typical_nodes ** (1 - _POWERS[reduce])
        super().__init__(in_capsules, in_dim, out_capsules, out_dim, routing, child_length, rows)
        self.in_capsules, self.reduce = in_capsules, reduce

    def forward(
        self,
        capsules: Tensor,
        batch: Tensor | None = None,
        *,
        ptr: Tensor | None = None,
        num_graphs: int | None = None,
    ) -> Tensor:
        """The graph capsules.

        Args:
            capsules: `[N, K, in_dim]`.
            batch: Each node's graph, in any order. Without it or `ptr`, all are one graph.
            ptr: Where each graph's nodes start, then `N`.
            num_graphs: `B`. Given this with a sorted `batch`, or `ptr`, the layer never waits for
                the device, and can be compiled, exported and replayed.
        """
        return self.route(capsules, batch, ptr=ptr, num_graphs=num_graphs)[0]

    def route(
        self,
        capsules: Tensor,
        batch: Tensor | None = None,
        *,
        ptr: Tensor | None = None,
        num_graphs: int | None = None,
        return_couplings: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The graph capsules and, on request, the couplings `[N, K, P]`."""
        check_shape("capsules", capsules, "N", self.in_capsules, self.in_dim)
        grouping = group_nodes(capsules, batch, ptr, num_graphs)
        children, weight = self.children_and_weight(grouping.sort(capsules))
        votes = ImplicitVotes(children, weight, grouping.ptr, _POWERS[self.reduce])
        graphs, couplings = self._route(votes, capsules, return_couplings)
        return graphs, None if couplings is None else grouping.unsort(couplings)

    def extra_repr(self) -> str:
        sizes = f"{self.in_capsules}, {self.in_dim}, {self.out_capsules}, {self.out_dim}"
        return f"{sizes}, reduce={self.reduce!r}"
