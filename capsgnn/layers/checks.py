"""Errors that name the argument, what was expected and what came."""

import torch
from torch import Tensor


def check_shape(name: str, tensor: Tensor, *sizes: int | str) -> None:
    """Raise unless the tensor has these sizes. A label such as `"B"` stands for any size."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor; got {type(tensor).__name__}")
    shape = tensor.shape
    fits = len(shape) == len(sizes)
    for size, found in zip(sizes, shape, strict=False):
        fits = fits and (isinstance(size, str) or size == found)
    if not fits:
        raise ValueError(
            f"{name} must have shape [{', '.join(map(str, sizes))}]; got {list(shape)}"
        )


def check_positive(**sizes: int) -> None:
    for name, size in sizes.items():
        if not hasattr(size, "__index__") or size < 1:
            raise ValueError(f"{name} must be a positive integer; got {size!r}")


def check_not_negative(name: str, value: float) -> None:
    if not value >= 0:
        raise ValueError(f"{name} must be 0 or more; got {value}")


def check_float(name: str, tensor: Tensor) -> None:
    if not tensor.is_floating_point():
        raise ValueError(f"{name} must hold floats; got {tensor.dtype}")


def check_integer(name: str, tensor: Tensor) -> Tensor:
    """Raise unless the tensor holds integers, and return it as int64."""
    if tensor.dtype is torch.int64:
        return tensor
    if tensor.is_floating_point():
        raise ValueError(f"{name} must hold integers; got {tensor.dtype}")
    return tensor.long()
