"""What a command is told about one run, apart from its config."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Job:
    """One run of a command, alone or in a sweep.

    Attributes:
        folder: Hydra's output folder, which exists.
        working_folder: Where the user typed the command.
        overrides: This run's `KEY=VALUE` words.
    """

    folder: Path
    working_folder: Path
    overrides: tuple[str, ...]

    def path(self, typed: str | Path) -> Path:
        """The absolute path that the user means, even if Hydra has changed the folder."""
        return self.working_folder / Path(typed).expanduser()
