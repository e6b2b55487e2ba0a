"""What a result was measured on."""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

from bench.measure import proc_mb


def describe_machine() -> dict:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    commit = subprocess.getoutput(
        f"git -C '{Path(__file__).parent}' describe --always --dirty 2>&-"
    )
    packages = ("nearhop", "jax", "flax", "jraph", "llvmlite", "numpy")
    return {
        "cpu": f"{named[1] if named else platform.machine()} ({get_host_cpu_name()})",
        "cores": len(os.sched_getaffinity(0)),
        "memory_mb": round(proc_mb("meminfo", "MemTotal")),
        "commit": commit or "unknown",
        "versions": {"python": platform.python_version(), **{p: version(p) for p in packages}},
    }


def machine_line(machine: dict) -> str:
    return (
        f"{machine['cpu']}, {machine['cores']} cores, {machine['memory_mb'] / 1024:.0f} GB. "
        f"Commit {machine['commit']}: {version_list(machine['versions'])}."
    )


def version_list(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {number}" for name, number in versions.items())
