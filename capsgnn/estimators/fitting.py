"""From a labelled set to a trained model. Every vocabulary, scale and choice is made here."""

import inspect
import logging
import math
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from capsgnn.data.options import ReadOptions
from capsgnn.data.sets import Examples
from capsgnn.errors import InputError
from capsgnn.estimators.family import Family
from capsgnn.estimators.labels import Labels
from capsgnn.estimators.notes import note_idle_settings
from capsgnn.estimators.rows import labelled
from capsgnn.settings import Settings
from capsgnn.training import Run, metrics
from capsgnn.training.checkpoint import fingerprint
from capsgnn.training.devices import own_random_state, reseed, resolve_device
from capsgnn.training.distributed import Team
from capsgnn.training.inference import infer
from capsgnn.training.loop import Job, train

log = logging.getLogger("capsgnn")


@dataclass(frozen=True)
class Fitted:
    """All that prediction needs, and how training went. See `Design` and `Estimator`."""

    model: nn.Module
    features: Any
    architecture: dict[str, Any]
    read_options: ReadOptions
    labels: Labels
    metric: str
    best_epoch: int
    validation_score: float
    history: list[dict[str, Any]] = field(default_factory=list)


def fit(
    family: Family,
    settings: Settings,
    examples: Examples,
    division: tuple[np.ndarray, np.ndarray],
    seed: int,
    run: Run,
    like: Fitted | None = None,
) -> Fitted:
    """Train one model.

    Args:
        division: The rows to train on, and those that choose the epoch and calibrate.
        like: A model whose metric and sought class to take, which other rows could tip otherwise.
    """
    recipe, team, device = settings.recipe(), Team.of(run.parallel), resolve_device(settings.device)
    rows, held = division
    targets, source = labelled(examples), examples.source
    labels = Labels.fit(targets[rows], targets[held], source)
    metric = settings.metric or metrics.default_metric(examples, rows)
    if like is not None:
        labels, metric = replace(labels, positive=like.labels.positive), like.metric
    metrics.check_metric(metric, labels.kind)
    labels.note_sought(metric)
    official = metrics.official_scorer(examples, metric)

    # The targets of all other rows stay zero: nothing below can see a test label.
    used = np.concatenate([rows, held])
    known = labels.truth(targets[used], source)
    truth = np.zeros((len(examples), *known.shape[1:]), known.dtype)
    truth[used] = known

    design = family.design(examples, rows, labels, recipe)
    encoded = design.features.encode(examples)
    data = family.batches(encoded, labels.for_training(truth), device, **design.batching)
    architecture = _with_defaults(family, design.architecture)
    model = build(family, architecture, seed).to(device)
    note_idle_settings(settings, architecture)

    def validation_outputs() -> np.ndarray:
        outputs = infer(partial(family.outputs, model), data, held, settings.precision, team)
        if (broken := ~np.isfinite(outputs).all(axis=1)).any():
            raise InputError(
                f"Training stopped: the output for {str(examples.ids[held[broken][0]])!r} is not "
                "finite. Look for huge values or negative edge weights in it, or else lower the "
                "learning rate."
            )
        return outputs

    def judge(labels: Labels, outputs: np.ndarray) -> tuple[float, float]:
        score = labels.score(metric, truth[held], labels.decode(outputs), official)
        return score, labels.loss(outputs, truth[held])

    identity = {}
    if run.checkpoint is not None:
        identity = {
            "data": fingerprint([rows, held, truth, *data.arrays]),
            "features": asdict(design.features),
            "classes": labels.classes,
            "metric": metric,
            "model": architecture,
        }
    job = Job(
        model=model,
        loss=partial(family.loss, model),
        data=data,
        rows=rows,
        ids=examples.ids,
        schedule=recipe.schedule.sized(len(rows), design.nodes),
        seed=seed,
        precision=settings.precision,
        cuda_graphs=settings.cuda_graphs and device.type == "cuda",
        validate=(lambda: judge(labels, validation_outputs())) if len(held) else None,
        sign=metrics.METRICS[metric].sign,
        standard_error=partial(
            metrics.standard_error, metric, metrics.effective_rows(metric, truth[held])
        ),
        weights=(~np.isnan(truth)).sum(axis=1) if labels.kind == "regression" else None,
        identity=identity,
    )
    position = train(job, run)

    score = math.nan
    if len(held):
        outputs = validation_outputs()
        labels = labels.calibrated(outputs, truth[held])
        score, _ = judge(labels, outputs)
        if math.isnan(score):
            log.warning(
                f"{metric} is undefined on the validation rows, whose labels do not vary, "
                "so it could not choose the epoch."
            )
    return Fitted(
        model=model,
        features=design.features,
        architecture=architecture,
        read_options=replace(design.read_options, task=labels.kind, labels=None, predicting=False),
        labels=labels,
        metric=metric,
        best_epoch=position.best_epoch,
        validation_score=score,
        history=position.history,
    )


def build(family: Family, architecture: dict[str, Any], seed: int = 0) -> nn.Module:
    """A new model on the CPU, so that a seed gives the same weights for every device."""
    cpu = torch.device("cpu")
    with own_random_state(cpu):
        reseed(cpu, seed)
        try:
            return family.model(**architecture)
        except ValueError as error:
            raise InputError(f"These settings make no model: {error}.") from error


def _with_defaults(family: Family, chosen: dict[str, Any]) -> dict[str, Any]:
    """Every argument of the model, so that a saved one outlives a change of the defaults."""
    arguments = inspect.signature(family.model).bind(**chosen)
    arguments.apply_defaults()
    return arguments.arguments
