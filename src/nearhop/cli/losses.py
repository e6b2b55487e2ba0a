"""The `train.loss` section: a user's own loss function."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from nearhop.cli.targets import DOTTED, build_arguments, check_arguments, locate
from nearhop.errors import NearhopError


@dataclass(frozen=True)
class LossConfig:
    _target_: Annotated[str | None, DOTTED.or_null()]
    arguments: dict[str, Any]

    def __post_init__(self) -> None:
        if self._target_ is None and self.arguments:
            raise NearhopError(
                f"train.loss.{next(iter(self.arguments))} is set, but the default loss has no "
                "arguments; set train.loss._target_ too"
            )


def build_loss(config: LossConfig) -> Callable[..., Any] | None:
    """`loss(outputs, labels)`: the target with its arguments, or an instance if it is a class."""
    if config._target_ is None:
        return None
    target = locate(config._target_, "train.loss")
    is_class = isinstance(target, type)
    check_arguments(target, config.arguments, "train.loss", positional=0 if is_class else 2)
    arguments = build_arguments(config.arguments, "train.loss")
    return target(**arguments) if is_class else partial(target, **arguments)
