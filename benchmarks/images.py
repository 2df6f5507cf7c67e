"""CapsNet against the PyTorch baseline, at batch 128."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from benchmarks.baselines import torch_capsnet
from benchmarks.measure import added_memory, apart, side_by_side
from benchmarks.page import Row, size, versus
from capsgnn.models import CapsNet

# On uniform noise this leaves about 3% of a new network's first feature maps above zero.
SPARSE_BIAS = -0.15


def training_step(
    model: Any, device: str, shape: tuple[int, ...] = (128, 1, 28, 28), bf16: bool = False
) -> Callable[[], None]:
    # The same work as at any other rate, and the maps stay as dense as they are.
    optimizer = torch.optim.Adam(model.parameters(), 0.0, fused=True)
    images, labels = torch.rand(shape, device=device), torch.randint(10, shape[:1], device=device)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=bf16):
            loss = model.loss(images, labels)
        loss.backward()
        optimizer.step()

    return step


def _prediction(model: Any, device: str, bf16: bool = False) -> Callable[[], None]:
    images = torch.rand(128, 1, 28, 28, device=device)

    def predict() -> None:
        with torch.no_grad(), torch.autocast(device, torch.bfloat16, enabled=bf16):
            model(images)

    return predict


def _capsnet(sparse: bool) -> CapsNet:
    """A new network or, by a lower bias, one whose maps are as sparse as after training."""
    net = CapsNet((1, 28, 28), 10)
    torch.nn.init.constant_(net.conv.bias, SPARSE_BIAS * sparse)
    return net


def measure(device: str) -> dict[str, list[Row]]:
    def plain(job: Any) -> Callable[[], None]:
        return job(torch_capsnet.CapsNet().to(device, memory_format=torch.channels_last), device)

    def ours(job: Any, bf16: bool, sparse: bool) -> Callable[[], None]:
        return job(_capsnet(sparse).to(device), device, bf16=bf16)

    def row(job: Any, bf16: bool, sparse: bool) -> Row:
        def memory(make: Callable[[], Callable[[], None]]) -> str:
            return size(apart(lambda: added_memory(make(), device))[1])

        times = apart(lambda: side_by_side(plain(job), ours(job, bf16, sparse), rounds=7))
        return {
            **versus(*times),
            "Baseline's memory": memory(partial(plain, job)),
            "Memory": memory(partial(ours, job, bf16, sparse)),
        }

    has_bf16 = device != "cpu" or torch.cpu._is_avx512_bf16_supported()
    return {
        "capsnet": [
            {
                "Job": name,
                "Maps": "sparse" if sparse else "dense",
                "Precision": "bf16" if bf16 else "fp32",
                **row(job, bf16, sparse),
            }
            for bf16 in (False, True)[: 1 + has_bf16]
            for name, job in (("Training step", training_step), ("Prediction", _prediction))
            for sparse in (False, True)[: 1 + (device == "cpu" and not bf16)]
        ]
    }
