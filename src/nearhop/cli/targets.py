"""Find what a `_target_` names, and check the arguments meant for it."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from nearhop.cli.suggestions import nearest, suggest
from nearhop.cli.typed import UNSET, Rule, parse
from nearhop.errors import NearhopError

DOTTED = Rule(
    "a dotted name, such as my_module.name",
    lambda value: isinstance(value, str) and all(map(str.isidentifier, value.split("."))),
)


@dataclass(frozen=True)
class Call:
    """A function or a class, and keyword arguments for it."""

    _target_: Annotated[str, DOTTED]
    arguments: dict[str, Any]


def locate(target: str, section: str) -> Callable[..., Any]:
    """Import `target`. An exception in the module itself is passed on as it is."""
    from hydra.errors import InstantiationException
    from hydra.utils import instantiate

    try:
        return instantiate({"_target_": target, "_partial_": True}).func
    except InstantiationException as error:
        chain: list[BaseException] = [error]
        while len(chain) < 3 and chain[-1].__cause__:  # Hydra wraps a failed import twice
            chain.append(chain[-1].__cause__)
    cause = chain[-1]
    missing = getattr(cause, "name", None)
    if isinstance(cause, InstantiationException):
        remedy = "it must name a class or a function that Hydra allows"
    elif isinstance(cause, ModuleNotFoundError) and f"{target}.".startswith(f"{missing}."):
        remedy = _not_found(str(missing))
    elif isinstance(cause, AttributeError) and missing in target.split(".")[1:]:
        remedy = _not_found(target[: f"{target}.".index(f".{missing}.")] + f".{missing}")
    else:
        raise cause
    raise NearhopError(f"cannot import {section}._target_={target}; {remedy}")


def _not_found(dotted: str) -> str:
    from pkgutil import resolve_name

    parent, _, name = dotted.rpartition(".")
    if not parent:
        return f"write MODULE.NAME, and install {name} or run from the folder that has {name}.py"
    match = nearest(name, dir(resolve_name(parent)))
    return f"{parent} has no {name}; " + (f"did you mean {match}?" if match else "check the name")


def check_arguments(
    function: Callable[..., Any], names: Iterable[str], section: str, positional: int = 0
) -> None:
    """Require `function` to take `positional` values and then exactly the keywords `names`."""
    names = list(names)
    title = getattr(function, "__name__", section)
    parameters = list(inspect.signature(function).parameters.values())
    kinds = {parameter.kind for parameter in parameters}
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if len(named) < positional and inspect.Parameter.VAR_POSITIONAL not in kinds:
        raise NearhopError(f"{title} must take {positional} arguments; correct {section}._target_")
    known = [parameter.name for parameter in named[positional:]]
    for name in names:
        if name not in known and inspect.Parameter.VAR_KEYWORD not in kinds:
            offered = [key for key in known if key not in ("parent", "name", "outputs")]
            remedy = suggest(name, offered) if offered else "leave it out"
            raise NearhopError(f"{section}.{name} is set, but {title} has no {name}; {remedy}")
    for parameter in named[positional:]:
        if parameter.default is parameter.empty and parameter.name not in names:
            name = parameter.name
            raise NearhopError(f"{title} needs {name}; add +{section}.{name}=VALUE")


def build_arguments(arguments: dict[str, Any], section: str) -> dict[str, Any]:
    """Call any nested `_target_`, and turn lists into tuples, which JAX can hash."""
    return {name: _build(value, f"{section}.{name}") for name, value in arguments.items()}


def _build(value: Any, key: str) -> Any:
    if isinstance(value, list):
        return tuple(_build(item, key) for item in value)
    if value == UNSET:
        raise NearhopError(f"{key} has no value; add {key}=VALUE")
    if not isinstance(value, dict):
        return value
    if "_target_" not in value:
        return build_arguments(value, key)
    call = parse(Call, {k: v for k, v in value.items() if k != "_partial_"}, key)
    function, arguments = locate(call._target_, key), build_arguments(call.arguments, key)
    if value.get("_partial_"):
        return partial(function, **arguments)
    check_arguments(function, arguments, key)
    return function(**arguments)
