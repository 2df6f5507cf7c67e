"""Score recipes on public sets, save every fold's result, and write the results page.

    python -m benchmarks.accuracy                       # the page, from the saved results
    python -m benchmarks.accuracy auto NCI1 ENZYMES     # first score these

Scoring needs $CAPSGNN_DATA, with the splits of Errica et al. (2020) under `splits/`. A run that is
stopped goes on from its checkpoints.
"""

import argparse
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

import capsgnn
from benchmarks import digits
from benchmarks.comparisons import PooledClassifier, forest_score, morgan_counts, subtree_counts
from benchmarks.page import DOCS, Row, place, table
from benchmarks.records import CHECKPOINTS, RESULTS, save, saved
from capsgnn.data import GraphSet
from capsgnn.data.splits import choose_folds
from capsgnn.evaluation import cross_validate
from capsgnn.training import Run

RECIPES = {
    "auto": capsgnn.GraphClassifier(),
    "ensemble": capsgnn.GraphClassifier(ensemble=3),
    "pooled": PooledClassifier(),
    "paper": capsgnn.GraphClassifier(preset="paper"),
}


class Benchmark(NamedTuple):
    """A set's splits, unless it has its own, and the scores that ours are set beside."""

    splits: str | None
    published: float
    aim: float
    ensemble_aim: float


SETS = {
    "NCI1": Benchmark("CHEMICAL/NCI1", 82.3, 84, 87),
    "ENZYMES": Benchmark("CHEMICAL/ENZYMES", 73.0, 70, 76),
    "PROTEINS": Benchmark("CHEMICAL/PROTEINS_full", 76.5, 75, 77),
    "DD": Benchmark("CHEMICAL/DD", 78.4, 78, 80),
    "IMDB-BINARY": Benchmark("COLLABORATIVE_DEGREE/IMDB-BINARY", 74.4, 72.5, 75),
    "IMDB-MULTI": Benchmark("COLLABORATIVE_DEGREE/IMDB-MULTI", 51.6, 49.5, 52),
    "COLLAB": Benchmark("COLLABORATIVE_DEGREE/COLLAB", 78.9, 80, 83),
    "REDDIT-BINARY": Benchmark("COLLABORATIVE_DEGREE/REDDIT-BINARY", 91.6, 90.5, 93),
    "ogbg-molhiv": Benchmark(None, 80.9, 77.5, 81),
    "ogbg-molbace": Benchmark(None, 79.2, 79, 84),
}
DEVELOPMENT = "NCI1", "ENZYMES", "PROTEINS", "IMDB-BINARY", "ogbg-molbace"
MOLECULES = "NCI1", "ogbg-molhiv", "ogbg-molbace"
WITH_ATTRIBUTES = ("ENZYMES",)  # as in Errica et al.
HEADLINE = "Set", "capsgnn", "Sum pooling", "Random forest", "Published"
PAPER = {
    "MUTAG": "86.67 ± 6.88",
    "NCI1": "78.35 ± 1.55",
    "PROTEINS": "76.28 ± 3.63",
    "DD": "75.38 ± 4.17",
    "ENZYMES": "54.67 ± 5.67",
    "COLLAB": "79.62 ± 0.91",
    "IMDB-BINARY": "73.10 ± 4.83",
    "IMDB-MULTI": "50.27 ± 2.65",
}


def _read(name: str) -> GraphSet:
    graphs = capsgnn.read_graphs(name)
    if name in WITH_ATTRIBUTES:
        return graphs
    nodes = replace(graphs.nodes, numbers=graphs.nodes.numbers[:, :0], number_names=())
    return replace(graphs, nodes=nodes)


def score(recipe: str, name: str, jobs: int | None) -> list[dict[str, Any]]:
    """A record for each fold or, on an OGB set, for each of three seeds."""
    data, graphs = Path(os.environ["CAPSGNN_DATA"]), _read(name)
    splits = None if recipe == "paper" else SETS[name].splits
    folds = data / "splits" / f"{splits}_splits.json" if splits else None
    seeds = range(3 if name.startswith("ogbg") else 1)
    if recipe == "forest":
        archive = data / "ogb" / f"{name.removeprefix('ogbg-mol')}.zip"
        x = subtree_counts(graphs) if splits else morgan_counts(archive)
        return [
            {"seed": seed, "number": number, "score": forest_score(x, graphs, fold, seed)}
            for seed in seeds
            for number, fold in enumerate(choose_folds(graphs, folds, seed), 1)
        ]

    folder, records = CHECKPOINTS / recipe / name, []
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        result = cross_validate(
            clone(RECIPES[recipe]).set_params(random_state=seed, device="cpu"),
            graphs,
            folds=folds,
            jobs=jobs,
            run=Run(checkpoint=folder / f"seed-{seed}", resume=True),
        )
        records += [
            {
                "seed": seed,
                **{key: getattr(fold, key) for key in ("number", "score", "validation", "epoch")},
                "epochs": len(fold.epoch_seconds),
                "seconds": round(sum(fold.epoch_seconds), 1),
            }
            for fold in result.folds
        ]
    shutil.rmtree(folder)
    return records


def _scores(recipe: str, name: str) -> list[float]:
    return [100 * fold["score"] for fold in saved(recipe, name).get("folds", [])]


def _against(recipe: str, name: str, aim: float) -> str:
    scores = _scores(recipe, name)
    return f"{aim:g}" + (", missed" if scores and np.mean(scores) < aim - 1e-9 else "")


def _accuracy(recipe: str, name: str) -> str:
    scores = _scores(recipe, name)
    return f"{np.mean(scores):.1f} ± {np.std(scores):.1f}" if scores else "not run"


def _marked(name: str) -> str:
    return name + " (development)" * (name in DEVELOPMENT)


def _cost(recipe: str, name: str, beside: tuple[str, ...] = ()) -> Row:
    """The recipe's time, and the most scorings of it or of a recipe `beside` it in the row."""
    minutes = sum(fold["seconds"] for fold in saved(recipe, name).get("folds", [])) / 60
    return {
        "Core-minutes": f"{minutes:.1f}" if minutes else "",
        "Times scored": max(saved(each, name).get("times_scored", 0) for each in (recipe, *beside)),
    }


def write_page() -> None:
    default = [
        {
            "Set": _marked(name),
            "capsgnn": _accuracy("auto", name),
            "Sum pooling": _accuracy("pooled", name),
            "Random forest": _accuracy("forest", name) if name in MOLECULES else "",
            "Published": f"{benchmark.published:.1f}",
            "Aim": _against("auto", name, benchmark.aim),
            **_cost("auto", name, beside=("pooled", "forest")),
        }
        for name, benchmark in SETS.items()
    ]
    ensembles = [
        {
            "Set": _marked(name),
            "Three models": _accuracy("ensemble", name),
            "Aim": _against("ensemble", name, benchmark.ensemble_aim),
            **_cost("ensemble", name),
        }
        for name, benchmark in SETS.items()
    ]
    paper = [
        {
            "Set": name,
            "capsgnn": _accuracy("paper", name),
            "Paper": published,
            **_cost("paper", name),
        }
        for name, published in PAPER.items()
    ]
    machines = {json.loads(path.read_text())["hardware"] for path in RESULTS.glob("*/*.json")}
    tables = {"auto": table(default), "ensemble": table(ensembles), "paper": table(paper)}
    for name, text in {
        **tables,
        **digits.tables(),
        "hardware": "\n".join(sorted(machines)),
    }.items():
        place(DOCS / "results.md", name, text)
    headline = [{key: row[key] for key in HEADLINE} for row in default]
    place(DOCS.parent / "README.md", "accuracy", table(headline))


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.accuracy",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("recipe", nargs="?", choices=[*RECIPES, "forest"])
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--jobs", type=int, help="folds at once; by default one a core")
    arguments = parser.parse_args()
    for name in arguments.sets:
        save(arguments.recipe, name, folds=score(arguments.recipe, name, arguments.jobs))
        print(arguments.recipe, name, _accuracy(arguments.recipe, name), flush=True)
    write_page()


if __name__ == "__main__":
    main()
