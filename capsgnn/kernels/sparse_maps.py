"""Convolution of maps that are nearly all zero, as a CapsNet's soon become in training."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from capsgnn.kernels import spectral
from capsgnn.kernels.cpu import sparse_maps as cpu
from capsgnn.kernels.maps import Size, tuned_dtype
from capsgnn.kernels.operation import accelerate, is_eager

# With this share of the values not zero, skipping the rest takes as long as spectra do.
DENSEST = 0.15
FEWEST_PRODUCTS = 1024  # for each value of the maps, to repay the search for zeros
SAMPLED_IMAGES = 4


def conv2d(maps: Tensor, weight: Tensor, bias: Tensor, stride: Size) -> Tensor:
    """`F.conv2d` without padding, for maps from a ReLU: their zeros may get no gradient."""
    in_kernels = is_eager() and tuned_dtype(maps, weight) is torch.float32
    if in_kernels and _is_sparser(maps, break_even(weight.shape, stride, torch.get_num_threads())):
        return (sparse_conv2d(maps.permute(0, 2, 3, 1), weight, *stride) + bias).permute(0, 3, 1, 2)
    return spectral.conv2d(maps, weight, bias, stride)


def break_even(weight: Sequence[int], stride: Size, threads: int) -> float:
    """The density under which skipping zeros pays. Idle threads and unfilled blocks lower it."""
    filters, _, height, width = weight
    if filters * height * width < FEWEST_PRODUCTS * math.prod(stride):
        return 0.0
    at_once = cpu.BLOCK * threads
    return DENSEST * filters / (filters + -filters % at_once)


def _is_sparser(maps: Tensor, density: float) -> bool:
    sample = maps[:: max(1, len(maps) // SAMPLED_IMAGES)]
    return density > 0 and int(sample.count_nonzero()) < density * sample.numel()


@accelerate(cpu.forward, cpu.backward, gradients=2, shape=cpu.output_shape, memo=True)
def sparse_conv2d(maps: Tensor, weight: Tensor, down: int, across: int) -> Tensor:
    """`[B, H, W, C]` by `[O, C, h, w]` gives `[B, rows, columns, O]`. Zeros get no gradient."""
    maps = maps.where(maps != 0, 0).permute(0, 3, 1, 2)  # changes only the gradient
    return F.conv2d(maps, weight, None, (down, across)).permute(0, 2, 3, 1)
