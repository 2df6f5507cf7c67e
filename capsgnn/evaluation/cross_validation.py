"""Cross-validate an estimator, on every core and across the ranks of `torchrun`."""

from __future__ import annotations

import logging
import math
import operator
import os
import secrets
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch.distributed as dist
from sklearn.base import clone, is_regressor

from capsgnn.data import ReadOptions
from capsgnn.data.sets import Examples
from capsgnn.data.splits import Fold, choose_folds
from capsgnn.errors import InputError
from capsgnn.estimators import Estimator
from capsgnn.estimators.rows import labelled
from capsgnn.evaluation.folds import FoldResult, FoldRunner
from capsgnn.evaluation.workers import share_out, start_workers
from capsgnn.files import check_writable
from capsgnn.training import Progress, Run
from capsgnn.training.curves import prepare_folder
from capsgnn.training.devices import resolve_device
from capsgnn.training.distributed import Team
from capsgnn.training.metrics import check_metric, default_metric
from capsgnn.training.progress import progress_bar

log = logging.getLogger("capsgnn")

STEPS_PER_FOLD = 1000


@dataclass(frozen=True)
class CrossValidation:
    """The result of `cross_validate`.

    Attributes:
        metric: What the scores are.
        mean: The mean of the folds' scores, leaving out any that is undefined.
        std: Their standard deviation, with the number of scores as divisor.
        seconds: How long the call took.
        folds: Each fold's result, in order.
    """

    metric: str
    mean: float
    std: float
    seconds: float
    folds: list[FoldResult]


def cross_validate(
    estimator: Estimator,
    data: Any,
    y: Any = None,
    *,
    folds: int | str | Path | Sequence[Fold] | None = None,
    jobs: int | None = None,
    run: Run | None = None,
) -> CrossValidation:
    """Score a clone of `estimator` on each fold. Only validation rows choose a fold's epoch.

    On the CPU a fold runs on one thread, seeded by the estimator's `random_state` and its own
    number, so the result is the same for any number of jobs and ranks.

    Args:
        estimator: It is left as it is. With `verbose`, one bar shows the progress of all folds.
        data: Anything that the estimator's `fit` takes.
        y: The targets, unless `data` has its own.
        folds: How many stratified folds to make, or a file of splits, or the folds themselves.
            By default ten, but a set that has a test part of its own is its own one fold.
        jobs: How many folds run at once in this rank. By default one a core, or one on a GPU.
        run: Each fold has its own checkpoint, `CHECKPOINT.fold-N`, and logs, `LOG_DIR/fold-N`.
            With `parallel`, the process group shares out the folds and every rank gets the result.

    Raises:
        ChildProcessError: If a worker process dies.

    Examples:
        >>> from capsgnn import GraphClassifier
        >>> result = cross_validate(GraphClassifier(epochs=1), "MUTAG", folds=2, jobs=1)
        >>> result.metric, [len(fold.predictions) for fold in result.folds]
        ('accuracy', [94, 94])
    """
    start = time.perf_counter()
    run = run or Run()
    team, device = Team.of(run.parallel), resolve_device(estimator.device)
    if jobs is None:
        ranks_here = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        jobs = max(joblib.cpu_count() // ranks_here, 1) if device.type == "cpu" else 1
    elif jobs < 1:
        raise InputError(f"jobs is {jobs}. Give a whole number above 0.")

    examples = _read(estimator, data, y)
    # This one is only reported. A fold picks its epoch by a metric that fits its own training rows.
    metric = estimator.metric or default_metric(examples)
    check_metric(metric, labelled(examples).kind)
    if (seed := estimator.random_state) is None:
        seed = team.on_first(lambda: secrets.randbits(32))
    seed = operator.index(seed)
    chosen = choose_folds(examples, folds, seed)
    numbers = range(1 + team.rank, 1 + len(chosen), team.size)
    _prepare_files(run, numbers)

    quiet = clone(estimator).set_params(verbose=False, device=str(device))
    runner = FoldRunner(quiet, examples, chosen, metric, seed, replace(run, progress=None))
    jobs = min(jobs, len(numbers))
    if jobs > 1 and device.type == "cpu":
        runner.warm_up()
    results = _run_folds(runner, numbers, jobs, run.progress, estimator.verbose and team.rank == 0)
    if team.size > 1:
        shares: list[Any] = [None] * team.size
        dist.all_gather_object(shares, results)
        results = [result for share in shares for result in share]
    results.sort(key=lambda result: result.number)
    return CrossValidation(metric, *_summarise(results), time.perf_counter() - start, results)


def _read(estimator: Estimator, data: Any, y: Any) -> Examples:
    options = ReadOptions(task="regression" if is_regressor(estimator) else None)
    return estimator._family.read(data, y, options)


def _run_folds(
    runner: FoldRunner, numbers: range, jobs: int, progress: Progress | None, verbose: bool
) -> list[FoldResult]:
    done = dict.fromkeys(numbers, 0)

    def report(news: tuple[int, float]) -> None:
        number, fraction = news
        done[number] = int(fraction * STEPS_PER_FOLD)
        if progress is not None:
            progress(sum(done.values()), len(done) * STEPS_PER_FOLD, {})

    with ExitStack() as stack:
        if jobs > 1:
            finished = share_out(stack.enter_context(start_workers(runner, jobs)), numbers, report)
        else:
            finished = (runner(number, report) for number in numbers)
        # After the workers, so that they are not forked while the bar's thread holds a lock.
        if verbose and progress is None:
            progress = stack.enter_context(progress_bar("Cross-validating"))
        results = []
        for result in finished:
            log.info(f"Fold {result.number} of {len(runner.folds)} is done.")
            results.append(result)
    return results


def _prepare_files(run: Run, numbers: range) -> None:
    """Find out now, and not when its turn comes, that a fold could not write its files."""
    runs = [run.part("fold", number) for number in numbers]
    for each in runs:
        if each.checkpoint is not None:
            check_writable(each.checkpoint)
        if each.log_dir is not None:
            prepare_folder(each.log_dir, each.tensorboard)
    if run.resume and (found := sum(each.resume for each in runs)):
        log.info(f"Resuming from the checkpoints of {found} of {len(runs)} folds.")
    elif run.resume:
        log.warning("No checkpoint has these data and settings, so every fold starts afresh.")


def _summarise(results: list[FoldResult]) -> tuple[float, float]:
    scores = [result.score for result in results if not math.isnan(result.score)]
    if len(scores) < len(results):
        log.warning(
            f"{len(results) - len(scores)} of the {len(results)} folds have no score, and are left "
            "out of the mean. Use fewer folds, or another metric."
        )
    return (float(np.mean(scores)), float(np.std(scores))) if scores else (math.nan, math.nan)
