"""What a run was made with: package versions, and the commit of the user's code."""

import platform
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

from nearhop.cli.job import Job

_PACKAGES = ("nearhop", "jax", "jaxlib", "flax", "optax", "numpy", "llvmlite", "hydra-core")


def provenance(job: Job) -> dict[str, Any]:
    return {
        "overrides": job.overrides,
        "arguments": job.arguments,
        "sweep": job.sweep is not None,
        "working_folder": str(job.working_folder),
        "git": _git(job.working_folder),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "packages": {name: version(name) for name in _PACKAGES},
    }


def _git(folder: Path) -> dict[str, Any] | None:
    """The commit checked out in `folder`, and whether tracked files differ from it."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        status = subprocess.run(command, cwd=folder, capture_output=True, check=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return None
    lines = status.stdout.decode(errors="replace").splitlines()
    commit = lines[0].removeprefix("# branch.oid ")
    return {
        "commit": None if commit == "(initial)" else commit,
        "dirty": any(not line.startswith("#") for line in lines),
    }
