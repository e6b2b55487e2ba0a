"""RGCN, HAN and MAGNN on HGB's sets against their peers, each guideline's gain, and compiling."""

from functools import partial

from bench.drivers.typed_problem import TINY
from bench.launcher import Launcher
from bench.table import Ratio, Row, Table, Value

SETS = {
    "ACM": {"data": "hgb-acm", "hidden": 16, "metapaths": ["PAP", "PSP", "PTP"]},
    "DBLP": {"data": "hgb-dblp", "hidden": 16, "metapaths": ["APA", "APTPA", "APVPA"]},
    "IMDB": {"data": "hgb-imdb", "hidden": 32, "metapaths": ["MDM", "MAM", "MKM"]},
}
GENERATED = {"data": TINY, "hidden": 16, "metapaths": []}
EPOCHS = {"rgcn": 200, "han": 8, "magnn": 30}
MODES = {"inference": False, "epoch": True}
PEERS, PLAIN, OURS = ("PyG", "DGL"), "plain JAX", "nearhop"
GUIDELINES = {"once": "projected once", "reordered": "reordered", "stacked": "one call"}
RELATIONS = 8, 200
# The steps of a slow cell. PyG's HAN holds edges x width arrays, and is the slowest of all.
LEAST, LEAST_PYG = 3, 2


def _call(launcher: Launcher, driver: str, *peer: str, **arguments: object) -> dict:
    return launcher.call(f"bench.drivers.typed_{driver}", *peer, least=LEAST, **arguments)


def _shapes(launcher: Launcher, name: str) -> dict:
    return GENERATED if launcher.tiny else SETS[name]


def _pace(launcher: Launcher, scale: float, least: int = LEAST) -> dict:
    return {"least": least, "scale": 0.01 if launcher.tiny else scale}


def _peer(launcher: Launcher, peer: str, shapes: dict, **arguments: object) -> dict:
    path = launcher.graphs / f"typed-{shapes['data']}.npz"
    if not path.exists():
        _call(launcher, "nearhop:write_problem", path=str(path), **shapes)
    pace = _pace(launcher, 0.5, LEAST_PYG if peer == "pyg" else LEAST)
    arguments |= {"path": str(path), "hidden": shapes["hidden"], "pace": pace}
    return _call(launcher, f"{peer}:cell", peer, **arguments)


def _speed_row(launcher: Launcher, name: str, model: str, mode: str) -> Row:
    shapes, train = _shapes(launcher, name), MODES[mode]
    call = partial(_call, launcher, model=model, **shapes)
    length = {"epochs": 2 if launcher.tiny else EPOCHS[model]} if train else {}
    cells = {OURS: partial(call, f"nearhop:{mode}", **length)}
    if model == "magnn":
        cells[PLAIN] = partial(call, "jax:magnn", train=train)
    else:
        peer = partial(_peer, launcher, shapes=shapes, model=model, train=train)
        cells |= {library: partial(peer, library.lower()) for library in PEERS}
    return Row(f"{name}, {model.upper()} {mode}", cells)


def _guideline_row(launcher: Launcher, name: str, model: str) -> Row:
    arguments = {"model": model, "pace": _pace(launcher, 0.2), **_shapes(launcher, name)}
    cell = partial(_call, launcher, "guidelines:gains", **arguments)
    return Row(f"{name}, {model.upper()} guidelines", {OURS: cell})


def _compile_row(launcher: Launcher, model: str) -> Row:
    call = partial(_call, launcher, "nearhop:compilation", model=model, **GENERATED)
    cells = {f"{count} relations": partial(call, relations=count) for count in RELATIONS}
    return Row(f"{model.upper()} compilation", cells)


def tables(launcher: Launcher) -> list[Table]:
    def speed(models: list[str], mode: str) -> list[Row]:
        return [_speed_row(launcher, name, model, mode) for model in models for name in SETS]

    peers = [*map(Value, (OURS, *PEERS)), Ratio("vs faster peer", PEERS)]
    peers += [Value(peer, "route", "", f"{peer}'s route") for peer in PEERS]
    plain = [Value(OURS), Value(PLAIN), Ratio(f"vs {PLAIN}", [PLAIN])]
    gains = [
        Value(OURS, field, name=name) for field, name in ({"none": "none"} | GUIDELINES).items()
    ]
    gains += [Value(OURS, f"{field} gain", "x", name) for field, name in GUIDELINES.items()]
    few, many = (f"{count} relations" for count in RELATIONS)
    captions = {
        "inference": "Every target node's output from the raw features, on a prebuilt graph.",
        "epoch": "Forward, backward and Adam on the whole graph, with no evaluation.",
    }
    return [
        *(
            Table(f"RGCN and HAN: {m}", captions[m], speed(["rgcn", "han"], m), peers)
            for m in MODES
        ),
        *(Table(f"MAGNN: {m}", captions[m], speed(["magnn"], m), plain) for m in MODES),
        Table(
            "What each guideline gains",
            "Inference, on nearhop's kernels throughout. Each column adds a guideline to the one "
            "before it, and the last time is nearhop's own model. Reordering moves RGCN's matrices "
            "after the mean, and HAN's attention vectors from the edges to the nodes.",
            [_guideline_row(launcher, name, model) for model in ("rgcn", "han") for name in SETS],
            gains,
        ),
        Table(
            "Compile time",
            "Tracing and compiling all that `fit` runs, with empty caches, on a generated graph. "
            "HAN and MAGNN have a metapath for every two relations.",
            [_compile_row(launcher, model) for model in EPOCHS],
            [Value(few, unit="s"), Value(many, unit="s"), Ratio("growth", [many], few)],
        ),
    ]
