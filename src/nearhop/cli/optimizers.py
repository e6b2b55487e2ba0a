"""The `optimizer` section: clipping, then L2, then any optax optimiser on a schedule."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from nearhop.cli.suggestions import suggest
from nearhop.cli.targets import Call, build_arguments, check_arguments, locate
from nearhop.cli.typed import Rule, number, whole
from nearhop.errors import NearhopError

if TYPE_CHECKING:
    import optax

_SCHEDULE = Rule(
    "constant, cosine, linear, or a section whose _target_ is an optax schedule",
    lambda v: "_target_" in v if isinstance(v, dict) else v in ("constant", "cosine", "linear"),
)
_NAMES = Rule(
    "a list of module names, such as [conv_0]",
    lambda value: isinstance(value, list) and all(isinstance(name, str) for name in value),
)
_NOT_NEGATIVE = number("a number, 0 or more", lambda value: value >= 0)


@dataclass(frozen=True)
class OptimizerConfig(Call):
    lr: Annotated[float, _NOT_NEGATIVE]
    schedule: Annotated[str | dict[str, Any], _SCHEDULE]
    warmup: Annotated[int, whole(0)]
    clip: Annotated[float | None, number("a number above 0", lambda value: value > 0).or_null()]
    l2: Annotated[float, _NOT_NEGATIVE]
    l2_modules: Annotated[list[str] | None, _NAMES.or_null()]


def build_optimizer(
    config: OptimizerConfig, epochs: int, steps: int = 1
) -> "optax.GradientTransformation":
    """The optimiser for `epochs` of `steps` updates. The target's first argument is the rate."""
    import optax

    factory = locate(config._target_, "optimizer")
    check_arguments(factory, config.arguments, "optimizer", positional=1)
    rate = _schedule(replace(config, warmup=config.warmup * steps), epochs * steps)
    optimizer = factory(rate, **build_arguments(config.arguments, "optimizer"))
    if not isinstance(optimizer, optax.GradientTransformation):
        raise NearhopError(
            f"optimizer._target_={config._target_} does not make an optimiser; "
            "name a function like optax.adam"
        )
    before = []
    if config.clip is not None:
        before.append(optax.clip_by_global_norm(config.clip))
    if config.l2:
        names = config.l2_modules
        mask = None if names is None else lambda params: _modules_mask(params, names)
        before.append(optax.add_decayed_weights(config.l2, mask))
    return optax.chain(*before, optimizer)


def _schedule(config: OptimizerConfig, steps: int) -> Any:
    import optax

    remaining = max(steps - config.warmup, 1)
    match config.schedule:
        case "constant" if not config.warmup:
            return config.lr  # some optimisers take a number only
        case "constant":
            schedule = optax.constant_schedule(config.lr)
        case "cosine":
            schedule = optax.cosine_decay_schedule(config.lr, remaining)
        case "linear":
            schedule = optax.linear_schedule(config.lr, 0.0, remaining)
        case _:
            schedule = build_arguments({"schedule": config.schedule}, "optimizer")["schedule"]
            if not callable(schedule):
                raise NearhopError(
                    "optimizer.schedule._target_ does not make a schedule; "
                    "name a function like optax.exponential_decay"
                )
    if not config.warmup:
        return schedule
    # Starting one increment above 0 keeps the first epoch from being wasted.
    peak = schedule(0)
    rise = optax.linear_schedule(peak / (config.warmup + 1), peak, config.warmup)
    return optax.join_schedules([rise, schedule], [config.warmup])


def _modules_mask(params: Any, names: list[str]) -> dict[str, bool]:
    for name in names:
        if name not in params:
            raise NearhopError(
                f"optimizer.l2_modules names {name}, which the model lacks; "
                f"{suggest(name, params)}, or null for all"
            )
    return {name: name in names for name in params}
