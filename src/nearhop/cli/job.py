"""What a command is told about one run, apart from its config."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Job:
    """One run of a command, alone or in a sweep.

    Attributes:
        folder: Hydra's output folder, which exists.
        working_folder: Where the user typed the command.
        overrides: This run's `KEY=VALUE` words.
        swept: The `KEY=A,B,...` words of the whole sweep, or none for a single run.
        sweep: The sweep's folder, if this run is one of several.
        arguments: The whole command line, as Hydra got it.
        resume: Whether to go on with the run that is in `folder`.
    """

    folder: Path
    working_folder: Path
    overrides: tuple[str, ...]
    swept: tuple[str, ...] = ()
    sweep: Path | None = None
    arguments: tuple[str, ...] = ()
    resume: bool = False

    def choices(self, key: str) -> list[Any]:
        """Every value that the sweep lists for `key`, as with `A,B` or `range(A,B)`."""
        from hydra.core.override_parser.overrides_parser import OverridesParser

        words = [word for word in self.swept if word.lstrip("+").startswith(f"{key}=")]
        given = OverridesParser.create().parse_overrides(words)
        return [value for one in given if one.is_discrete_sweep() for value in one.sweep_iterator()]

    def path(self, typed: str | Path) -> Path:
        """The absolute path that the user means, even if Hydra has changed the folder."""
        return self.working_folder / Path(typed).expanduser()

    def shown(self, path: Path) -> Path:
        """`path` as the user would type it."""
        inside = path.is_relative_to(self.working_folder)
        return path.relative_to(self.working_folder) if inside else path
