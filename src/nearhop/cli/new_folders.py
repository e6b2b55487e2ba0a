"""Take back the folders that Hydra makes before a command starts, if nothing was put in them."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

# Hydra builds the callback from the config, so its findings can only be handed over here.
_made: list[Path] = []


class NewFolders(Callback):
    """Notes which folders on the way to the output folder do not exist yet."""

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        _note(config.hydra.run)

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        _note(config.hydra.sweep)


def _note(output: DictConfig) -> None:
    # Hydra meets the same faults next and raises them, whereas here it would print a warning.
    with suppress(Exception):
        folder = Path(str(output.dir)).absolute()
        _made.extend(path for path in (folder, *folder.parents) if not path.exists())


def remove_unused_folders() -> None:
    """Remove the noted folders that are empty, or hold only a sweep's own record."""
    while _made:
        folder = _made.pop(0)
        with suppress(OSError):
            if [path.name for path in folder.iterdir()] == ["multirun.yaml"]:
                (folder / "multirun.yaml").unlink()
            folder.rmdir()
