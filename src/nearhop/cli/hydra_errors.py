"""Restate the errors of Hydra, OmegaConf and YAML as one line with a remedy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from nearhop.cli.suggestions import suggest, unknown_key
from nearhop.cli.typed import keys_of
from nearhop.errors import NearhopError


@contextmanager
def explained(schema: type) -> Iterator[None]:
    """Turn a failure to compose a config of type `schema` into a `NearhopError`."""
    try:
        yield
    except OverrideParseException as error:
        raise NearhopError(
            f"cannot read {error.override!r}; write KEY=VALUE, and quote a value that has unusual "
            "characters, as in \"data.path='a (1).npz'\""
        ) from error
    except MissingConfigException as error:
        raise NearhopError(_missing_file(error)) from error
    except (HydraException, OmegaConfBaseException) as error:
        raise NearhopError(_composition(error, schema)) from error
    except (YAMLError, UnicodeDecodeError) as error:
        raise NearhopError(f"a config file is not valid YAML; correct it: {error}") from error
    except ValueError as error:
        if not str(error).startswith("Config group override must be"):
            raise
        raise NearhopError("data, model and experiment each take a name; see --help") from error
    except BrokenPipeError:
        raise
    except OSError as error:
        if error.errno is None:
            raise NearhopError(f"{error}; correct the config file") from error
        raise NearhopError(
            f"cannot use {error.filename or 'the output folder'}: {error.strerror}; "
            "to put the output elsewhere, set hydra.run.dir=DIR, or hydra.sweep.dir=DIR with -m"
        ) from error


def _missing_file(error: MissingConfigException) -> str:
    group, _, name = (error.missing_cfg_file or "").partition("/")
    if group == "data" and re.search(r"[./]", name):
        return (
            f"data={name} is not the name of a data set; for a file, write data=file data.path=PATH"
        )
    if not error.options:
        return f"there is no config file {error.missing_cfg_file}.yaml; check it and --config-dir"
    group, _, name = (error.missing_cfg_file or "").rpartition("/")
    return (
        f"{group}={name} does not exist; {suggest(name, error.options)}, "
        f"or give --config-dir a folder that has {group}/{name}.yaml"
    )


def _composition(error: Exception, schema: type) -> str:
    text = str(error)
    if found := re.match(r"Could not override '(.+)'\.\nTo append to your config use \+(.*)", text):
        return _unknown_key(found[1], found[2], schema, error.__cause__)
    if found := re.match(r"(?:Ambiguous value for argument|Sweep parameters) '(.+)'", text):
        return f"{found[1]} has several values; add -m to run each, or write a list as [a,b]"
    if found := re.match(r"Could not append to config. An item is already at '(.+)'", text):
        return f"{found[1]} is already a key; leave out the +"
    if text.startswith("Additional config directory"):
        return f"{text}; correct --config-dir"
    # OmegaConf's messages go on with lines about its own nodes.
    cause = error if isinstance(error, OmegaConfBaseException) else error.__cause__
    detail = str(cause or "").partition("\n")[0]
    lead = getattr(error, "full_key", "") if cause is error else text
    return f"{': '.join(filter(None, (lead, detail))).rstrip('.')}; correct the config"


def _unknown_key(key: str, override: str, schema: type, cause: BaseException | None) -> str:
    known, section = keys_of(schema), key.rpartition(".")[0]
    if f"{section}._target_" not in known:
        return unknown_key(key, known)
    # The user's own config file may have put more keys in this section.
    present = [f"{section}.{name}" for name in getattr(cause, "parent_node", None) or ()]
    line = unknown_key(key, present or known)
    return f"{line} To pass it to {section}._target_, write +{override}"
