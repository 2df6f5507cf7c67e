"""Convolution of maps that are nearly all zero, as a CapsNet's soon become in training."""

import torch
import torch.nn.functional as F
from torch import Tensor

from capsgnn.kernels import spectral
from capsgnn.kernels.cpu import sparse_maps as cpu
from capsgnn.kernels.maps import Size, tuned_dtype
from capsgnn.kernels.operation import accelerate, is_eager

# With this share of the values not zero, skipping the rest takes as long as spectra do.
DENSEST = 0.15
SAMPLED_IMAGES = 4


def conv2d(maps: Tensor, weight: Tensor, bias: Tensor, stride: Size) -> Tensor:
    """`F.conv2d` without padding, for maps from a ReLU: their zeros may get no gradient."""
    if is_eager() and tuned_dtype(maps, weight) is torch.float32 and _is_sparse(maps):
        return (sparse_conv2d(maps.permute(0, 2, 3, 1), weight, *stride) + bias).permute(0, 3, 1, 2)
    return spectral.conv2d(maps, weight, bias, stride)


def _is_sparse(maps: Tensor) -> bool:
    sample = maps[:: max(1, len(maps) // SAMPLED_IMAGES)]
    return int(sample.count_nonzero()) < DENSEST * sample.numel()


@accelerate(cpu.forward, cpu.backward, gradients=2, shape=cpu.output_shape, memo=True)
def sparse_conv2d(maps: Tensor, weight: Tensor, down: int, across: int) -> Tensor:
    """`[B, H, W, C]` by `[O, C, h, w]` gives `[B, rows, columns, O]`. Zeros get no gradient."""
    maps = maps.where(maps != 0, 0).permute(0, 3, 1, 2)
    return F.conv2d(maps, weight, None, (down, across)).permute(0, 2, 3, 1)
