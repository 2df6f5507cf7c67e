"""Graph capsules with coordinate addition."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from capsgnn.layers.checks import check_positive
from capsgnn.layers.graph import GraphCapsules
from capsgnn.layers.routing import Routing


class CoordinateCapsules(GraphCapsules):
    """`GraphCapsules` in which a node's last capsule says where it is (Xinyi and Chen 2019).

    That capsule casts no vote. `coordinate_weight [P, in_dim, coordinates]` maps it to values that
    are appended to each of the node's other votes. The result is `[B, P, out_dim + coordinates]`,
    `weight` is `[K - 1, P, in_dim, out_dim]` and couplings are `[N, K - 1, P]`.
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
        coordinates: int = 2,
        child_length: float = 0.85,
        typical_nodes: int = 30,
    ) -> None:
        check_positive(coordinates=coordinates)
        if in_capsules < 2:
            raise ValueError(f"in_capsules must be at least 2; got {in_capsules}")
        super().__init__(
            in_capsules - 1,
            in_dim,
            out_capsules,
            out_dim,
            routing,
            reduce,
            child_length=child_length,
            typical_nodes=typical_nodes,
        )
        self.in_capsules = in_capsules
        self.coordinate_weight = nn.Parameter(torch.empty(out_capsules, in_dim, coordinates))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if hasattr(self, "coordinate_weight"):  # the base class resets before it exists
            types, parents, _, dim = self.weight.shape
            self.routing.build(types, parents, dim + self.coordinate_weight.shape[2])
            # Every type casts the same coordinates, so they add up faster than the votes do.
            self._draw(self.coordinate_weight, self._initial_std() / math.sqrt(types))

    def children_and_weight(self, children: Tensor) -> tuple[Tensor, Tensor]:
        # Join the last capsule to each other one and make the weight block-diagonal.
        children, weight = super().children_and_weight(children)
        voters, position = children.split([self.in_capsules - 1, 1], 1)
        corner = F.pad(self.coordinate_weight.to(weight.dtype), (self.out_dim, 0, self.in_dim, 0))
        weight = F.pad(weight, (0, self.coordinate_weight.shape[2], 0, self.in_dim)) + corner
        return torch.cat([voters, position.expand_as(voters)], 2), weight
