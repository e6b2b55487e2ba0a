"""The `model` section: one of our Flax models, or a user's own."""

import dataclasses
import re
from dataclasses import MISSING, dataclass, replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, ClassVar

import yaml
from hydra import compose
from hydra.core.hydra_config import HydraConfig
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
            given = {key: self.arguments.get(key, value) for key, value in _standard().items()}
            parse(StandardArguments, given, "model")

    @property
    def is_ours(self) -> bool:
        return self._target_.startswith("nearhop.nn.")


def fit_to_class(model: ModelConfig, job: Job) -> tuple[ModelConfig, list[str]]:
    """`model` with only the keys that are meant for its class, and notes on those ignored.

    Our defaults never replace those of a user's class. A standard key that the class cannot take
    is ignored, so that one sweep or recipe covers many models, unless it was typed for that class.
    """
    module = _model_class(model._target_)
    fields = {field.name: field for field in dataclasses.fields(module)}
    our_file = _from_our_file()
    standard = _standard() if our_file or _standard().keys() <= model.arguments.keys() else {}
    inherited = standard.keys() - _keys_given(job) if our_file and not model.is_ours else set()
    typed = {found[1] for word in job.overrides if (found := re.match(r"\+*model\.(\w+)", word))}
    kept, notes = {}, []
    for key, value in model.arguments.items():
        field = fields.get(key)
        if key not in standard or (key in typed and not model.is_ours):
            kept[key] = value
        elif field is None:
            if key in typed or value != standard[key]:
                notes.append(f"Ignored model.{key}={value}: {module.__name__} has no {key}.")
        elif key in inherited and (field.default, field.default_factory) != (MISSING, MISSING):
            continue
        elif isinstance(value, str) and callable(field.default):
            notes.append(f"Ignored model.{key}={value}: {module.__name__} needs a function there.")
        else:
            kept[key] = value
    if kept.get("outputs") in (None, UNSET):
        kept.pop("outputs", None)
    check_arguments(module, [*kept, "outputs"], "model")
    return replace(model, arguments=_plain_defaults(module) | kept), notes


def _plain_defaults(module: Any) -> dict[str, Any]:
    """Saved with the run, so that it still means the same after the class's defaults change."""
    fields = (f for f in dataclasses.fields(module) if f.init and f.name != "outputs")
    return {f.name: f.default for f in fields if type(f.default) in (bool, int, float, str)}


def _from_our_file() -> bool:
    runtime = HydraConfig.get().runtime
    file = f"model/{runtime.choices.get('model')}.yaml"
    first = next(source for source in runtime.config_sources if source.provider == "main")
    replaced = first.schema == "file" and Path(first.path, file).is_file()
    return (files("nearhop.conf") / file).is_file() and not replaced


def _keys_given(job: Job) -> set[str]:
    """The model's keys that something other than its file sets.

    A value cannot tell, since the user may give the very one that we do. Composing again without
    that file can.
    """
    settings = HydraConfig.get()
    hydra_words: Any = OmegaConf.to_container(settings.overrides.hydra, resolve=False)
    others = [word for word in job.overrides if not re.match(r"model=[^{]|~model\.", word)]
    forced = [re.sub(r"^\+*(?=model[.=])", "++", word) for word in others]
    config = compose(settings.job.config_name, [*hydra_words, *forced, "~model"])
    return set(config.get("model", ()))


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


@cache
def _standard() -> dict[str, Any]:
    """The standard keys' defaults, from the file that all our models extend."""
    config = yaml.safe_load((files("nearhop.conf") / "model/gcn.yaml").read_text("utf-8"))
    return {key: config[key] for key in keys_of(StandardArguments)}
