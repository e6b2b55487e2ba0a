"""A command's flags and its `--help`."""

import argparse
import os
import re
import textwrap
from collections.abc import Sequence
from importlib.resources import files
from typing import NoReturn

from nearhop.errors import NearhopError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise NearhopError(f"{message}; settings are written KEY=VALUE, see `{self.prog} --help`")


def parse_arguments(name: str, description: str, words: Sequence[str]) -> list[str]:
    """Check a command line, and return it as Hydra needs it: flags first, then overrides."""
    parser = _Parser(
        prog=f"nearhop {name}",
        usage="%(prog)s [KEY=VALUE ...] [options]",
        description=description,
        epilog=_keys(name),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("overrides", nargs="*", help=argparse.SUPPRESS)
    add("-m", "--multirun", action="store_true", help="run every combination of KEY=A,B,...")
    add_folder = parser.add_mutually_exclusive_group().add_argument
    add_folder("--config-dir", "-cd", metavar="DIR", help="also look for config files in DIR")
    add_folder("--config-path", "-cp", metavar="DIR", help="look in DIR before the built-in files")
    add("--config-name", "-cn", metavar="NAME", help=f"start from NAME.yaml, not {name}.yaml")
    add("--cfg", "-c", choices=["job", "hydra", "all"], help="print the config and stop")
    add("--resolve", action="store_true", help="with --cfg, fill in the interpolations")
    flags = vars(parser.parse_intermixed_args(words))
    if flags["cfg"] and flags["multirun"]:
        raise NearhopError("--cfg prints one run's config; leave out -m")
    if flags["resolve"] and not flags["cfg"]:
        raise NearhopError("--resolve changes what --cfg prints; add --cfg job")
    overrides = [_forgive_plus(override) for override in flags.pop("overrides")]
    for override in overrides:
        # Hydra would merge the files of such a list, which leaves just the last in effect.
        if re.match(r"(data|model|task|sampler|cache|experiment)=\[", override):
            raise NearhopError(f"{override} is a list; to run each, drop the brackets and add -m")
    if not flags["config_name"] and _names_only_a_file(overrides):
        overrides.insert(0, "data=file")
    if folder := flags["config_path"]:
        if not os.path.isdir(folder):
            raise NearhopError(f"there is no folder {folder}; correct --config-path")
        flags |= {"config_path": os.path.abspath(folder), "config_dir": files("nearhop.conf")}
    given = {f"--{flag.replace('_', '-')}": value for flag, value in flags.items() if value}
    return [f if value is True else f"{f}={value}" for f, value in given.items()] + overrides


def _forgive_plus(override: str) -> str:
    """Hydra refuses `+` on a key that exists, but the author of a model cannot know which do."""
    return re.sub(r"^\+(?=model\.)", "++", re.sub(r"^\+(?=experiment=)", "", override))


def _names_only_a_file(overrides: list[str]) -> bool:
    """Whether `data=file` goes without saying. It would drop an experiment's own data file."""
    values = dict(override.lstrip("+").partition("=")[::2] for override in overrides)
    return values.get("data.path", "null") != "null" and not values.keys() & {"data", "experiment"}


def _keys(name: str) -> str:
    """The choices and the keys, taken from the config files along with their comments."""
    conf = files("nearhop.conf")
    defaults, _, own_keys = (conf / f"{name}.yaml").read_text("utf-8").partition("\n\n")
    own_keys = own_keys.partition("\nhydra:")[0]
    choices, keys = [], ""
    for group, default in re.findall(r"- (\w+): (\w+)", defaults):
        options = [file.name.removesuffix(".yaml") for file in (conf / group).iterdir()]
        options.sort(key=lambda option: (option != default, option))
        choices.append(f"  {group}={'|'.join(options)}")
        if default != "null":
            text = (conf / group / f"{default}.yaml").read_text("utf-8")
            keys += f"{group}:\n{textwrap.indent(text, '  ')}\n"
    heading = "keys and their defaults (nested keys are joined by dots, as in data.path):"
    return "\n".join(["choices:", *choices, "", heading, textwrap.indent(keys + own_keys, "  ")])
