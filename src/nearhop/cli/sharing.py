"""What one run of a sweep leaves for the next one in its process."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from nearhop.cli.job import Job
from nearhop.cli.process import reset_peak_memory

T = TypeVar("T")


@dataclass
class Slot:
    """Holds one value, so that a sweep needs no more memory than its largest run."""

    key: Any = None
    value: Any = None

    def keep_only(self, job: Job, key: Any) -> None:
        """Let go of a value made for another key, so that it counts in no later run's peak."""
        if self.key not in (None, (job.sweep, key)):
            self.clear()
            reset_peak_memory()

    def get(self, job: Job, key: Any, make: Callable[[], T]) -> T:
        """`make()`, or what it gave for an equal `key` in the sweep's last run."""
        if job.sweep is None:
            return make()
        self.keep_only(job, key)
        if self.key is None:
            self.value, self.key = make(), (job.sweep, key)
        return self.value

    def clear(self) -> None:
        self.key = self.value = None


GRAPH, COMPILED = Slot(), Slot()
