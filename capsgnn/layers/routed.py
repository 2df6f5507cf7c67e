"""What the layers that route capsules have in common."""

import torch
from torch import Tensor, nn

from capsgnn.kernels.operation import full_precision
from capsgnn.layers.checks import check_float, check_positive
from capsgnn.layers.routing import Routing, Votes, resolve_routing

# The most parents that start with different weights, for each type of child.
_PARENTS_PER_TYPE = 10


class RoutedCapsules(nn.Module):
    """A matrix for each pair of child type and parent, and a rule that routes their votes.

    Args:
        child_length: The typical length of a child.
        rows: How many children of each type a parent typically adds up.
    """

    def __init__(
        self,
        types: int,
        in_dim: int,
        out_capsules: int,
        out_dim: int,
        routing: str | Routing,
        child_length: float,
        rows: float,
    ) -> None:
        super().__init__()
        check_positive(in_dim=in_dim, out_capsules=out_capsules, out_dim=out_dim)
        if not child_length > 0:
            raise ValueError(f"child_length must be positive; got {child_length}")
        self.in_dim, self.out_capsules, self.out_dim = in_dim, out_capsules, out_dim
        self.child_length, self._rows = child_length, rows
        self.weight = nn.Parameter(torch.empty(types, out_capsules, in_dim, out_dim))
        self.routing = resolve_routing(routing)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw weights for which the parents start in the squash's working range."""
        types, parents, _, dim = self.weight.shape
        self.routing.build(types, parents, dim)
        self._draw(self.weight, self._initial_std())

    def _draw(self, weight: Tensor, std: float) -> None:
        """Fill matrices `[..., J, in, out]` at random."""
        nn.init.normal_(weight, std=std)
        # A few children, each choosing one of many parents, would leave nearly all the rest at zero
        # whatever the scale. Parents that start equal share a child until training parts them.
        distinct = _PARENTS_PER_TYPE * self.weight.shape[0]
        if self.out_capsules > distinct:
            copied = torch.arange(self.out_capsules, device=weight.device) % distinct
            weight.detach().copy_(weight.detach().index_select(-3, copied))

    def _initial_std(self) -> float:
        types, parents, _, dim = self.weight.shape
        return self.routing.initial_std(types, self._rows, parents, dim) / self.child_length

    def children_and_weight(self, children: Tensor) -> tuple[Tensor, Tensor]:
        """The two factors of the votes, in float32 at least, as sums of many votes need."""
        check_float("capsules", children)
        weight = self.weight
        if children.dtype == weight.dtype == torch.float32:
            return children, weight
        wide = (
            torch.float64 if torch.float64 in (children.dtype, self.weight.dtype) else torch.float32
        )
        return children.to(wide), self.weight.to(wide)

    def _route(
        self, votes: Votes, children: Tensor, return_couplings: bool
    ) -> tuple[Tensor, Tensor | None]:
        with full_precision(children):
            parents = self.routing(votes).to(children.dtype)
            return parents, votes.couplings().to(children.dtype) if return_couplings else None
