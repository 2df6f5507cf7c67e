"""Score the image presets on MNIST, and race the baseline CapsNet to 99% on validation data.

    python -m benchmarks.digits auto long paper
    python -m benchmarks.digits race --patience 10

Results are saved under results/digits. A scoring run that is stopped goes on from its checkpoint.
"""

import argparse
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import capsgnn
from benchmarks import records
from benchmarks.baselines import torch_capsnet
from benchmarks.page import Row, duration, ratio, table
from capsgnn.data import ImageSet
from capsgnn.data.image_batches import ImageBatch, Images
from capsgnn.data.splits import holdout, own_split
from capsgnn.settings import IMAGE_PRESETS
from capsgnn.training import Run
from capsgnn.training.distributed import Team
from capsgnn.training.inference import infer

GROUP = "digits"
CHECKPOINTS = records.CHECKPOINTS / GROUP
CPU = torch.device("cpu")


class Recipe(NamedTuple):
    """The estimator's parameters, and the errors that its own is set beside."""

    parameters: dict[str, Any]
    aim: float | None = None
    published: str = ""


RUNS = {
    "auto": Recipe({}, 0.0040),
    "long": Recipe({"epochs": 72}),
    "paper": Recipe({"preset": "paper"}, 0.0045, "0.25%"),
}
RACERS = {"`auto`, `--epochs 2`": {"epochs": 2}, "`auto`": {}}
BASELINE = "Baseline CapsNet"
GOAL = 0.99
CHECKS_PER_EPOCH = 8


def score(name: str, mnist: ImageSet, epochs: int | None) -> dict[str, Any]:
    """Train one model, and score it on the test images. The seconds include validation."""
    model = capsgnn.ImageClassifier(device="cpu", **RUNS[name].parameters)
    model.epochs = epochs or model.epochs
    CHECKPOINTS.mkdir(parents=True, exist_ok=True)
    model.fit(mnist, run=Run(CHECKPOINTS / name, resume=True, log_dir=CHECKPOINTS / f"{name}-log"))
    return {
        "test_error": round(1 - model.evaluate(mnist[own_split(mnist).test], metric="accuracy"), 6),
        "validation_error": round(1 - model.validation_score_, 6),
        "epoch": model.best_epoch_,
        "epochs": len(model.history_),
        "seconds": round(sum(entry["seconds"] for entry in model.history_), 1),
        "parameters": sum(parameter.numel() for parameter in model.model_.parameters()),
    }


class Stopped(Exception):
    """A racer has reached the goal, or run out of time."""


class Referee:
    """Times one racer, and validates it after each eighth of an epoch with the clock stopped."""

    def __init__(self, data: Images, rows: np.ndarray, held: np.ndarray, limit: float) -> None:
        self.data, self.rows, self.held, self.limit = data, rows, held, limit
        self.checks: list[dict[str, float]] = []
        self.seen, self.start = 0, time.perf_counter()

    def loss(self, model: Any, batch: ImageBatch) -> Tensor:
        """The model's loss for its next step, after a check if one is due."""
        if self.seen * CHECKS_PER_EPOCH // len(self.rows) > len(self.checks):
            self.check(model)
        self.seen += len(batch.images)
        return model.loss(batch.images, batch.y)

    def check(self, model: nn.Module) -> None:
        seconds = time.perf_counter() - self.start

        def lengths(batch: ImageBatch) -> Tensor:
            outputs = model(batch.images)
            return outputs.norm(dim=2) if outputs.dim() == 3 else outputs  # the baseline's capsules

        model.eval()
        predicted = infer(lengths, self.data, self.held, "fp32", Team()).argmax(1)
        model.train()
        accuracy = float(np.mean(predicted == np.asarray(self.data.targets)[self.held]))
        found = {"epochs": self.seen / len(self.rows), "seconds": seconds, "accuracy": accuracy}
        self.checks.append({name: round(value, 5) for name, value in found.items()})
        print(self.checks[-1], flush=True)
        if accuracy >= GOAL or seconds >= self.limit:
            raise Stopped
        self.start = time.perf_counter() - seconds


def race(mnist: ImageSet, patience: float) -> dict[str, Any]:
    """Each racer's checks. The baseline is stopped at `patience` times our longest time."""
    rows, held = holdout(mnist, 0)
    data = Images(mnist, mnist.targets.values[:, 0].astype(np.int64), CPU)

    def timed(train: Callable[[Referee], nn.Module], limit: float = math.inf) -> list[Any]:
        referee = Referee(data, rows, held, limit)
        with suppress(Stopped):
            referee.check(train(referee))
        return referee.checks

    def ours(referee: Referee, parameters: dict[str, Any]) -> nn.Module:
        class Watched(capsgnn.ImageClassifier):
            _family = replace(capsgnn.ImageClassifier._family, loss=referee.loss)

        return Watched(device="cpu", **parameters).fit(mnist[rows], validation=[]).model_

    checks = {name: timed(lambda r, p=given: ours(r, p)) for name, given in RACERS.items()}
    limit = patience * max(each[-1]["seconds"] for each in checks.values())
    return {"checks": {**checks, BASELINE: timed(_train_baseline, limit)}}


def _train_baseline(referee: Referee) -> nn.Module:
    """The published recipe: its batches, its shifts and its learning rates."""
    schedule, random = IMAGE_PRESETS["paper"].schedule, np.random.default_rng(0)
    torch.manual_seed(0)
    model = torch_capsnet.CapsNet().to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), schedule.learning_rate, fused=True)
    decay = torch.optim.lr_scheduler.StepLR(optimizer, schedule.decay_steps, schedule.decay)
    for _ in range(schedule.epochs):
        order, size = random.permutation(referee.rows), schedule.batch_size
        for batch in referee.data.cut(np.split(order, range(size, len(order), size)), random):
            optimizer.zero_grad()
            referee.loss(model, batch).backward()
            optimizer.step()
            decay.step()
    return model


def _score_row(name: str) -> Row:
    run, (_, aim, published) = records.saved(GROUP, name), RUNS[name]
    if not run:
        return {"Run": f"`{name}`", "Test error": "not run", "Published": published}
    return {
        "Run": f"`{name}`",
        "Test error": f"{run['test_error']:.2%}",
        "Published": published,
        "Aim": "" if aim is None else f"{aim:.2%}" + ", missed" * (run["test_error"] > aim),
        "Validation error": f"{run['validation_error']:.2%}",
        "Epochs": run["epochs"],
        "Minutes": f"{run['seconds'] / 60:.1f}",
        "Threads": run["threads"],
        "Times scored": run["times_scored"],
    }


def _race_row(name: str, checks: dict[str, Any]) -> Row:
    if not checks:
        return {"Model": name, "Time to 99%": "not run"}
    last, baseline = checks[name][-1], checks[BASELINE][-1]
    reached = last["accuracy"] >= GOAL
    lead = "more than " * (baseline["accuracy"] < GOAL)
    lead += ratio(baseline["seconds"], last["seconds"])
    return {
        "Model": name,
        "Time to 99%": "more than " * (not reached) + duration(last["seconds"]),
        "Epochs": f"{last['epochs']:.2f}",
        "Accuracy then": f"{last['accuracy']:.2%}",
        "Ratio": lead if reached and name != BASELINE else "",
    }


def tables() -> dict[str, str]:
    """Markdown tables of whatever is saved, by their names on the results page."""
    checks = records.saved(GROUP, "race").get("checks", {})
    return {
        "digits": table(map(_score_row, RUNS)),
        "race": table(_race_row(name, checks) for name in (*RACERS, BASELINE)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.digits",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("runs", nargs="+", choices=[*RUNS, "race"])
    parser.add_argument("--epochs", type=int, help="of a scoring run, in place of its own")
    parser.add_argument(
        "--patience", type=float, default=math.inf, help="stop the baseline at this times our time"
    )
    arguments, mnist = parser.parse_args(), capsgnn.read_images("MNIST")
    threads = torch.get_num_threads()
    for name in arguments.runs:
        if name == "race":
            records.save(GROUP, name, threads=threads, **race(mnist, arguments.patience))
        else:
            records.save(GROUP, name, threads=threads, **score(name, mnist, arguments.epochs))
            (CHECKPOINTS / name).unlink()
    print(*tables().values(), sep="\n\n")


if __name__ == "__main__":
    main()
