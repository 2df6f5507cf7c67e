"""Tell the user what a model leaves out, of their settings and of their graphs."""

import inspect
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from capsgnn.data.atom_codes import meanings
from capsgnn.data.features import UNSEEN, GraphFeatures
from capsgnn.data.reading import listing
from capsgnn.data.sets import Features, GraphSet
from capsgnn.kernels.cpu.walks import MOST_NODES
from capsgnn.layers import encoder_inputs
from capsgnn.layers.routing.registry import RULES
from capsgnn.settings import ENCODERS, Settings

log = logging.getLogger("capsgnn")


@contextmanager
def each_note_once() -> Iterator[None]:
    """Within the block, drop any note that repeats an earlier one."""
    said: dict[str, logging.LogRecord] = {}

    def is_new(record: logging.LogRecord) -> bool:
        return said.setdefault(record.getMessage(), record) is record

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def note_idle_settings(settings: Settings, architecture: Mapping[str, Any]) -> None:
    """Name each setting that was chosen, but has no effect on this model."""
    routing, reasons = architecture["routing"], {}
    if not isinstance(routing, str):
        reasons["iterations"] = "A rule that is given as an object keeps its own number."
    elif "iterations" not in inspect.signature(RULES[routing]).parameters:
        reasons["iterations"] = f"The rule {routing} does not iterate."
    if architecture.get("encoder") == "residual":
        reasons["skip"] = (
            "The encoder residual always has skip connections. Choose another, such as gcn."
        )
    if architecture.get("sampler") is None:
        reasons["sample_size"] = "Choose a sampler too."
    if architecture.get("task") == "regression" and architecture["reconstruction"]:
        reasons["reconstruction"] = "Regression has no class capsules to reconstruct from."
    for name, reason in reasons.items():
        if getattr(settings, name, None) is not None:
            log.warning(f"Not used: the setting {name}. {reason}")


def note_unused_inputs(graphs: GraphSet, features: GraphFeatures, encoder: Any) -> None:
    """Name what the training graphs have, but the model will not be given."""
    if features.nodes.numbers is None and graphs.nodes.number_names:
        log.warning(
            f"Not used: the node numbers {listing(graphs.nodes.number_names)}. This preset takes "
            "node labels and degrees only; the preset auto takes numbers too."
        )
    edges = graphs.edges
    for what, found, argument in (
        (f"categories {listing(edges.categories)}", edges.categories, "edge_type"),
        (f"numbers {listing(edges.number_names)}", edges.number_names, "edge_attr"),
        ("weights", graphs.edge_weight is not None, "edge_weight"),
    ):
        if found and argument not in encoder_inputs(encoder):
            able = ", ".join(name for name in ENCODERS if argument in encoder_inputs(name))
            whose = f"The encoder {encoder}" if isinstance(encoder, str) else "Your encoder"
            log.warning(
                f"Not used: the edge {what}. {whose} cannot take them. "
                f"Use the preset auto with its own encoder, or choose one of: {able}."
            )
    _note_large(graphs, features)


def note_new_graphs(features: GraphFeatures, graphs: GraphSet, encoded: GraphSet) -> None:
    """Name what new graphs have, but the model cannot use."""
    _note_unseen(graphs.source, "node", graphs.nodes, encoded.nodes)
    _note_unseen(graphs.source, "edge", graphs.edges, encoded.edges)
    _note_large(graphs, features)


def _note_unseen(source: str, item: str, given: Features, encoded: Features) -> None:
    for name, codes in zip(encoded.categories, encoded.codes.T, strict=True):
        if (unseen := codes == UNSEEN).any():
            own = np.unique(given.codes[unseen, list(given.categories).index(name)])
            words = meanings(given.categories).get(name, {})
            values = sorted(given.categories[name][code] for code in own)
            values = [words.get(value, value) for value in values]
            shifted = name.startswith("label") and "0" in values and "1" in encoded.categories[name]
            advice = (
                " If the labels were renumbered from 0, as PyG's TUDataset does, the others are "
                "wrong too: give them the numbers that they had in training."
            )
            log.warning(
                f"{source}: {unseen.sum():,} of {len(codes):,} {item}s have a value of {name!r} "
                f"that training never saw, and it counts as unknown: {listing(values)}."
                + (advice if shifted else "")
            )


def _note_large(graphs: GraphSet, features: GraphFeatures) -> None:
    if features.structure and (large := np.diff(graphs.node_ptr) > MOST_NODES).any():
        log.info(
            f"{graphs.source}: {large.sum():,} of {len(large):,} graphs have over {MOST_NODES:,} "
            "nodes, and so get no random-walk features."
        )
