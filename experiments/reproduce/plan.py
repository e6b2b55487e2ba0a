"""The commands of each step, in the full form and in the quick one."""

import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from bench.launcher import NEARHOP
from bench.suites.accuracy import HGB, PLANETOID
from benchmark import ROOT, SUITES

from nearhop.data.loading import locate
from nearhop.errors import NearhopError
from reproduce.bibliography import write_bibliography
from reproduce.steps import Step

QUICK_STUDIES = {
    "pruning": "data.communities=100 data.train_fraction=0.001,0.1 model.layers=2",
    "pool": "pool.devices=2,4 pool.partition=metis,hash pool.exchange=auto,pull",
    "cache": "cache.fraction=0.05,0.2",
}
QUICK_METAPATHS = "model=han model.metapaths=[APA],[APAPA],[APA,APVPA]"
QUICK_CELLS = {
    "aggregate": "^arxiv, width 64: (nearhop|segment_sum)$",
    "epoch": "^(pubmed|arxiv), GCN.*: (nearhop|jraph)$",
}
TYPED_SETS, QUICK_TYPED_SET = ("hgb-acm", "hgb-dblp", "hgb-imdb"), "hgb-dblp"
BILLION_GIGABYTES = 30
FULL_ONLY = Step(skipped=["only the full form runs it"])
GENERATED = "**Ran on a generated graph**, so it cannot be compared with the manual's figures."


@dataclass(frozen=True)
class Settings:
    """`places` has the options that tell benchmark.py where the peers and the graphs are."""

    quick: bool
    places: Sequence[str] = ()


def study(name: str, folder: Path, settings: Settings) -> Step:
    words = QUICK_STUDIES[name].split() if settings.quick else []
    return Step([_sweep("train", [name], folder, words), _script(f"{name}_study", folder)])


def typed_study(folder: Path, settings: Settings) -> Step:
    sets = [QUICK_TYPED_SET] if settings.quick else TYPED_SETS
    skipped, note = _reasons(sets), ""
    models, paths = [f"data={','.join(name for name in sets if not absence(name))}"], []
    if absence(QUICK_TYPED_SET):  # The metapaths are DBLP's.
        if not settings.quick:
            return Step(skipped=skipped)
        models = paths = _generated_typed_graph(folder)
        note = GENERATED
    if settings.quick:
        paths = [*paths, *QUICK_METAPATHS.split()]
    commands = [
        _sweep("profile", ["hgnn"], folder, models),
        _sweep("profile", ["hgnn-metapaths"], folder / "metapaths", paths),
        _script("hgnn_study", folder, folder / "metapaths"),
    ]
    return Step(commands, skipped, note)


def planetoid_recipes(folder: Path, settings: Settings) -> Step:
    if not settings.quick:
        return _recipes(PLANETOID, folder, ["seed=range(10)"])
    names = [name for name in PLANETOID if _data(name) != "pubmed"]
    words = ["seed=range(3)", "train.epochs=200"]
    if all(absence(_data(name)) for name in names):
        # The demo graph's features have both signs, unlike word counts.
        demo = ["data=demo", "data.normalize=false"]
        return _recipes(["cora-gcn", "cora-gat"], folder, words, demo)
    return _recipes(names, folder, words)


def hgb_recipes(folder: Path, settings: Settings) -> Step:
    if not settings.quick:
        return _recipes(HGB, folder, ["seed=range(5)"])
    names = [name for name in HGB if _data(name) == QUICK_TYPED_SET]
    instead = _generated_typed_graph(folder) if absence(QUICK_TYPED_SET) else []
    return _recipes(names, folder, ["seed=range(2)", "train.epochs=15"], instead)


def suite(name: str, folder: Path, settings: Settings) -> Step:
    if settings.quick and name not in QUICK_CELLS:
        return FULL_ONLY
    if settings.quick:
        words = [f"--only={QUICK_CELLS[name]}"]
    elif name == "accuracy":  # Its recipes have steps of their own.
        words = [f"--only=^(?!({'|'.join(PLANETOID | HGB)}):)"]
    else:
        words = ["--stock-memory"]
    return Step([_script("benchmark", name, f"--out={folder}", *settings.places, *words)])


def speed_plot(folder: Path, settings: Settings) -> Step:
    if not (record := folder.parent / "epoch/epoch.json").exists():
        return Step(skipped=["it needs the figures of the step `epoch`"])
    return Step([[sys.executable, "-m", "reproduce.speed_plot", record, folder / "speed.svg"]])


def billion(folder: Path, settings: Settings) -> Step:
    if settings.quick:
        return FULL_ONLY
    if (free := shutil.disk_usage(folder.parent).free / 1e9) < BILLION_GIGABYTES:
        return Step(skipped=[f"it needs {BILLION_GIGABYTES} GB of disk, and {free:.0f} are free"])
    return Step([_script("billion", f"--out={folder}")], files="*/billion")


STEPS: dict[str, Callable[[Path, Settings], Step]] = {
    **{f"{name}-study": partial(study, name) for name in QUICK_STUDIES},
    "hgnn-study": typed_study,
    "planetoid-recipes": planetoid_recipes,
    "hgb-recipes": hgb_recipes,
    **{name: partial(suite, name) for name in SUITES},
    "speed-plot": speed_plot,
    "billion": billion,
}


@cache
def absence(name: str) -> str:
    """Why a named set is neither there nor to be downloaded, or the empty string."""
    try:
        locate(name, None)
    except NearhopError as error:
        return f"no {name}: {error}"
    return ""


def _recipes(
    names: Iterable[str], folder: Path, words: list[str], instead: Sequence[str] = ()
) -> Step:
    """The recipes whose sets are there or, given the keys of a graph to take `instead`, all."""
    skipped = _reasons(map(_data, names))
    if not (present := [name for name in names if instead or not absence(_data(name))]):
        return Step(skipped=skipped)
    commands = [
        _sweep("train", present, folder, [*words, *instead]),
        [*NEARHOP, "report", f"run='{folder}'"],
    ]
    return Step(commands, skipped, GENERATED if instead else "")


def _data(recipe: str) -> str:
    return recipe.rpartition("-")[0]


def _reasons(sets: Iterable[str]) -> list[str]:
    return list(filter(None, map(absence, dict.fromkeys(sets))))


def _generated_typed_graph(folder: Path) -> list[str]:
    write_bibliography(path := folder.parent / "generated")
    return ["data=file", f"data.path='{path}'"]


def _sweep(command: str, experiments: list[str], folder: Path, words: list[str]) -> list[str]:
    chosen = f"experiment={','.join(experiments)}"
    return [*NEARHOP, command, "-m", chosen, *words, f"hydra.sweep.dir='{folder}'"]


def _script(name: str, *words: object) -> list[object]:
    return [sys.executable, ROOT / f"experiments/{name}.py", *words]
