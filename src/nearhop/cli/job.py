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
        choices: The file chosen in each config group, such as `model/gcn` for `model`.
    """

    folder: Path
    working_folder: Path
    overrides: tuple[str, ...]
    choices: dict[str, str]
