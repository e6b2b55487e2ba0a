"""The `model` section: one of our Flax models, or a user's own."""

import dataclasses
import re
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Annotated, Any, ClassVar

from omegaconf import OmegaConf

from nearhop.cli.job import Job
from nearhop.cli.targets import Call, build_arguments, check_arguments, locate
from nearhop.cli.typed import UNSET, Count, Flag, Text, keys_of, number, one_of, parse
from nearhop.errors import NearhopError

Rate = Annotated[float, number("a number, at least 0 and below 1", lambda rate: 0 <= rate < 1)]


@dataclass(frozen=True)
class StandardArguments:
    """The types of our own models' keys. A user's class may give the same names other types."""

    layers: Count
    hidden: Count
    dropout: Rate
    input_dropout: Rate
    norm: Annotated[str, one_of("none", "batch", "layer")]
    residual: Flag
    activation: Text
    heads: Count
    output_heads: Count
    attention_dropout: Rate


@dataclass(frozen=True)
class ModelConfig(Call):
    usual_arguments: ClassVar[type] = StandardArguments

    def __post_init__(self) -> None:
        if self.is_ours:
            given = {k: v for k, v in self.arguments.items() if k in keys_of(StandardArguments)}
            parse(StandardArguments, _packaged("model/gcn") | given, "model")

    @property
    def is_ours(self) -> bool:
        return self._target_.startswith("nearhop.nn.")


def fit_to_class(model: ModelConfig, job: Job) -> tuple[ModelConfig, list[str]]:
    """`model` with only the keys that its class takes, and notes on what that changed.

    A key that came from our config files is dropped if the class lacks it. One that the user set
    is an error, except that our models ignore each other's keys, so one sweep can cover them all.
    """
    module = _model_class(model._target_)
    defaults = {field.name: field.default for field in dataclasses.fields(module)}
    standard = _packaged("model/gcn")
    inherited = _packaged(job.choices.get("experiment", ""))
    if _packaged_file(job.choices.get("model", "")) or standard.keys() <= model.arguments.keys():
        inherited = standard | inherited
    typed = {found[1] for word in job.overrides if (found := re.match(r"\+*model\.(\w+)", word))}
    kept, notes = {}, []
    for key, value in model.arguments.items():
        chosen = key in typed or key not in inherited or value != inherited[key]
        own = defaults.get(key, dataclasses.MISSING)
        if key not in defaults and (not chosen or (model.is_ours and key in standard)):
            if chosen or value != standard[key]:
                notes.append(f"Ignored model.{key}={value}: {module.__name__} has no {key}.")
        elif chosen or model.is_ours or own is dataclasses.MISSING or own == value:
            kept[key] = value
        # Our "relu" and "none" are names, which mean nothing to a field that holds a function.
        elif isinstance(own, str) or not isinstance(value, str):
            kept[key] = value
            notes.append(f"model.{key} is {value}, in place of {module.__name__}'s default {own}.")
    if kept.get("outputs") in (None, UNSET):
        kept.pop("outputs", None)
    check_arguments(module, [*kept, "outputs"], "model")
    return replace(model, arguments=kept), notes


def with_outputs(model: ModelConfig, outputs: int) -> ModelConfig:
    return replace(model, arguments={"outputs": outputs} | model.arguments)


def build_model(model: Call) -> Any:
    module = _model_class(model._target_)
    check_arguments(module, model.arguments, "model")
    return module(**build_arguments(model.arguments, "model"))


def _model_class(target: str) -> Any:
    from flax import linen

    module = locate(target, "model")
    if not (isinstance(module, type) and issubclass(module, linen.Module)):
        raise NearhopError(
            f"model._target_={target} is not a model; name a flax.linen.Module class"
        )
    if "outputs" not in (field.name for field in dataclasses.fields(module)):
        raise NearhopError(f"{target} has no field `outputs`; add `outputs: int`, its last width")
    return module


def _packaged_file(name: str) -> Traversable | None:
    file = files("nearhop.conf") / f"{name}.yaml"
    return file if file.is_file() else None


@cache
def _packaged(name: str) -> dict[str, Any]:
    """The model arguments that one of our config files sets, with the files that it extends."""
    if (file := _packaged_file(name)) is None:
        return {}
    config: Any = OmegaConf.to_container(OmegaConf.create(file.read_text("utf-8")))
    if name.startswith("model/"):
        return {key: value for key, value in config.items() if key != "_target_"}
    arguments: dict[str, Any] = {}
    for base in config.get("defaults", []):
        arguments |= _packaged(f"experiment/{base}") if isinstance(base, str) else {}
    return arguments | config.get("model", {})
