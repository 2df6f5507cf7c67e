"""The first capsules of an image."""

import math

import torch
from torch import Tensor, nn

from capsgnn.kernels import sparse_maps, spectral
from capsgnn.layers.checks import check_positive, check_shape
from capsgnn.layers.squash import squash
from capsgnn.layers.windows import Window


class PrimaryCapsules(nn.Module):
    """A convolution whose channels are read as capsules and squashed (Sabour et al. 2017).

    Feature maps `[B, C, H, W]` become capsules `[B, I, dim]`, ordered by row, column and type, so
    that capsule `i` has type `i % num_types`. On the CPU, large kernels go through a Fourier
    transform when that is less work.

    Args:
        in_channels: `C`.
        num_types: The number of capsules at each position.
        dim: The size of a capsule.
        kernel_size: One number, or height and width.
        stride: Likewise. There is no padding.
        input_scale: The typical root mean square of the maps, which sets the initial weights.
        rectified: Whether the maps come straight from a ReLU, which passes on no gradient at its
            zeros. The CPU then skips the zeros when there are enough, and gives them no gradient.

    Examples:
        >>> layer = PrimaryCapsules(16, 32, 8, kernel_size=9, stride=2)
        >>> layer(torch.randn(4, 16, 20, 20)).shape
        torch.Size([4, 1152, 8])
    """

    def __init__(
        self,
        in_channels: int,
        num_types: int,
        dim: int,
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int],
        *,
        input_scale: float = 1.0,
        rectified: bool = False,
    ) -> None:
        super().__init__()
        check_positive(in_channels=in_channels, num_types=num_types, dim=dim)
        if not input_scale > 0:
            raise ValueError(f"input_scale must be positive; got {input_scale}")
        self.in_channels, self.num_types, self.dim = in_channels, num_types, dim
        self.window, self.input_scale = Window.of(kernel_size, stride), input_scale
        self.rectified = rectified
        self.weight = nn.Parameter(torch.empty(num_types * dim, in_channels, *self.window.size))
        self.bias = nn.Parameter(torch.empty(num_types * dim))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw weights for which capsules are about 1 long before the squash, and 0.5 after it."""
        terms = self.weight[0].numel() * self.dim
        nn.init.normal_(self.weight, std=1 / (math.sqrt(terms) * self.input_scale))
        # The squash has no slope at zero, so without a bias flat regions would hardly learn.
        nn.init.normal_(self.bias, std=0.6 / math.sqrt(self.dim))

    def forward(self, maps: Tensor) -> Tensor:
        return self.capsule_maps(maps).flatten(1, 3)

    def capsule_maps(self, maps: Tensor) -> Tensor:
        """The capsules by position, `[B, rows, columns, num_types, dim]`, for `ConvCapsules`."""
        check_shape("maps", maps, "B", self.in_channels, "H", "W")
        self.window.check("maps", *maps.shape[2:])
        conv2d = sparse_maps.conv2d if self.rectified else spectral.conv2d
        sums = conv2d(maps, self.weight, self.bias, self.window.stride).permute(0, 2, 3, 1)
        return squash(sums.unflatten(3, (self.num_types, self.dim)))

    def grid(self, height: int, width: int) -> tuple[int, int]:
        """The rows and columns of capsules that maps of this size give."""
        return self.window.grid(height, width)

    def extra_repr(self) -> str:
        rectified = ", rectified=True" * self.rectified
        return f"{self.in_channels}, {self.num_types}, {self.dim}, {self.window}{rectified}"
