"""Fully connected capsules."""

import torch
from torch import Tensor

from capsgnn.kernels.operation import full_precision, runs_on_kernels
from capsgnn.layers.checks import check_positive, check_shape
from capsgnn.layers.routed import RoutedCapsules
from capsgnn.layers.routing import Routing, Votes
from capsgnn.layers.routing.votes import ImplicitVotes, StoredVotes

# Without the CPU kernels, votes of up to this many elements are quicker to store than to avoid.
_MOST_STORED = 2**26


class DenseCapsules(RoutedCapsules):
    """Every child votes for every parent (Sabour et al. 2017).

    Children `[B, I, in_dim]` become parents `[B, J, out_dim]`.

    Args:
        in_capsules: The number of children, `I`.
        out_capsules: The number of parents, `J`.
        routing: A rule or its name.
        num_types: Share weights: child `i` has type `i % num_types`, and `weight` is
            `[num_types, J, in_dim, out_dim]`, not `[I, J, in_dim, out_dim]`. The layer then takes
            any multiple of `num_types` children.
        child_length: The typical length of a child, which sets the initial weights' scale.

    Examples:
        >>> layer = DenseCapsules(32, 8, 10, 16)
        >>> layer(torch.randn(4, 32, 8)).shape
        torch.Size([4, 10, 16])
    """

    def __init__(
        self,
        in_capsules: int,
        in_dim: int,
        out_capsules: int,
        out_dim: int,
        routing: str | Routing = "dynamic",
        *,
        num_types: int | None = None,
        child_length: float = 0.5,
    ) -> None:
        types = in_capsules if num_types is None else num_types
        check_positive(in_capsules=in_capsules, num_types=types)
        if in_capsules % types:
            raise ValueError(f"num_types must divide in_capsules, {in_capsules}; got {num_types}")
        rows = in_capsules // types
        super().__init__(types, in_dim, out_capsules, out_dim, routing, child_length, rows)
        self.in_capsules, self.num_types = in_capsules, num_types

    def forward(self, children: Tensor, mask: Tensor | None = None) -> Tensor:
        """The parents. Children that are false in `mask [B, I]` cast no vote."""
        return self.route(children, mask)[0]

    def route(
        self, children: Tensor, mask: Tensor | None = None, *, return_couplings: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """The parents and, on request, the couplings `[B, I, J]`."""
        check_shape(
            "children", children, "B", "I" if self.num_types else self.in_capsules, self.in_dim
        )
        batch, count = children.shape[:2]
        if count % self.weight.shape[0]:
            raise ValueError(f"children must come in multiples of {self.num_types}; got {count}")
        if mask is not None:
            check_shape("mask", mask, batch, count)
            absent = mask.logical_not().unsqueeze(-1)
            children = children.masked_fill(absent, 0)
        parents, couplings = self._route(self._votes(children), children, return_couplings)
        if couplings is not None:
            couplings = couplings.reshape(batch, count, self.out_capsules)
            couplings = couplings if mask is None else couplings.masked_fill(absent, 0)
        return parents, couplings

    def _votes(self, children: Tensor) -> Votes:
        children, weight = self.children_and_weight(children)
        batch, types = children.shape[0], weight.shape[0]
        rows = children.shape[1] // types
        size = types * self.out_capsules * self.out_dim
        if not runs_on_kernels(children) and rows == 1 and batch * size <= _MOST_STORED:
            with full_precision(children):
                votes = torch.einsum("bik,ijkd->bijd", children, weight)
            return StoredVotes(votes, torch.linalg.vector_norm(children, dim=-1))
        ptr = torch.arange(batch + 1, device=children.device)
        ptr = ptr if rows == 1 else ptr * rows
        return ImplicitVotes(
            children.reshape(batch * rows, types, self.in_dim), weight, ptr, 0.0, rows == 1
        )

    def extra_repr(self) -> str:
        shared = f", num_types={self.num_types}" if self.num_types else ""
        return f"{self.in_capsules}, {self.in_dim}, {self.out_capsules}, {self.out_dim}{shared}"
