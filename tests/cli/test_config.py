"""Composing configs, without training."""

import re
from importlib.resources import files
from pathlib import Path

import pytest
import yaml

from nearhop.cli.experiment import Config
from nearhop.cli.main import COMMANDS
from nearhop.cli.typed import keys_of, parse, unparse

CHOICES = sorted(
    f"{group}={file.name.removesuffix('.yaml')}"
    for group in re.findall(r"- (\w+): ", (files("nearhop.conf") / "train.yaml").read_text())
    for file in (files("nearhop.conf") / group).iterdir()
    if "\nprofile:" not in file.read_text()
)


@pytest.fixture
def composed(nearhop):
    def compose(line=""):
        outcome = nearhop(f"train {line} --cfg job")
        assert outcome.status == 0, outcome.err
        return yaml.safe_load(outcome.out)

    return compose


@pytest.mark.parametrize("choice", CHOICES)
def test_every_config_file_has_the_declared_keys_and_types(composed, choice):
    values = composed(choice + " data.path=x" * (choice == "data=file"))
    assert unparse(parse(Config, values)) == values


def test_defaults_are_the_plain_network(composed):
    config = parse(Config, composed())
    model = config.model.arguments
    assert (config.data.name, config.data.normalize, config.kernel) == ("demo", False, "auto")
    assert [model[key] for key in ("layers", "hidden", "heads", "dropout")] == [2, 64, 4, 0.5]
    assert (model["norm"], model["input_dropout"], model["attention_dropout"]) == ("none", 0, 0)
    assert (config.train.patience, config.optimizer.l2) == (None, 0)


@pytest.mark.parametrize("data", ["cora", "citeseer", "pubmed"])
def test_recipes_have_the_published_settings(composed, data):
    gcn, gat = (parse(Config, composed(f"experiment={data}-{model}")) for model in ("gcn", "gat"))
    for config in gcn, gat:
        assert (config.data.name, config.data.normalize) == (data, True)
    expected = {"hidden": 16, "dropout": 0.5, "input_dropout": 0.5}
    assert gcn.model._target_.endswith("GCN") and expected.items() <= gcn.model.arguments.items()
    assert (gcn.optimizer.lr, gcn.optimizer.l2, gcn.train.epochs) == (0.01, 5e-4, 200)
    assert gcn.optimizer.l2_modules == ["conv_0"]
    output_heads, lr, l2 = (8, 0.01, 1e-3) if data == "pubmed" else (1, 0.005, 5e-4)
    expected = {"hidden": 64, "heads": 8, "activation": "elu", "output_heads": output_heads}
    expected |= dict.fromkeys(["dropout", "input_dropout", "attention_dropout"], 0.6)
    assert gat.model._target_.endswith("GAT") and expected.items() <= gat.model.arguments.items()
    assert (gat.optimizer.lr, gat.optimizer.l2, gat.train.patience) == (lr, l2, 100)


@pytest.mark.parametrize("plus", ["", "+"])
def test_the_command_line_wins_over_a_recipe(composed, plus):
    config = composed(f"model.hidden=8 data=demo {plus}experiment=pubmed-gcn model=sage")
    assert (config["data"]["name"], config["model"]["_target_"]) == ("demo", "nearhop.nn.SAGE")
    assert (config["model"]["hidden"], config["model"]["input_dropout"]) == (8, 0.5)


def test_help_and_the_manual_name_every_command_and_key(nearhop):
    manual = "".join(page.read_text() for page in Path(__file__).parents[2].glob("docs/*.md"))
    assert all(name in nearhop("--help").out and f"nearhop {name}" in manual for name in COMMANDS)
    shown = nearhop("train --help").out
    assert "cora-gcn|" in shown
    for key in keys_of(Config):
        assert re.search(rf"^ +{key.rpartition('.')[2]}:", shown, re.MULTILINE), key
        assert f"`{key}`" in manual, key
