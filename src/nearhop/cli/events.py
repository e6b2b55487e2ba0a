"""A run's TensorBoard events."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

FILE = "events.out.tfevents.nearhop"
_FLUSH_SECONDS = 5.0
# tensorboardX imports these if they are installed, which takes a tenth of a short run.
_CLOUD_CLIENTS = ("google.cloud.storage", "boto3")

Log = Callable[[int, dict[str, float | None]], None]


@contextmanager
def event_log(folder: Path) -> Iterator[Log]:
    """A function of an epoch and its scalars by tag. The file starts afresh."""
    hidden = [name for name in _CLOUD_CLIENTS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        from tensorboardX import RecordWriter
        from tensorboardX.proto.event_pb2 import Event
    finally:
        for name in hidden:
            del sys.modules[name]

    flushed = time.monotonic()

    def log(epoch: int, scalars: dict[str, float | None]) -> None:
        nonlocal flushed
        event = Event(wall_time=time.time(), step=epoch)
        for tag, value in scalars.items():
            if value is not None:
                event.summary.value.add(tag=tag, simple_value=value)
        records.write(event.SerializeToString())
        if time.monotonic() - flushed > _FLUSH_SECONDS:
            records.flush()
            flushed = time.monotonic()

    with closing(RecordWriter(str(folder / FILE))) as records:
        records.write(
            Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString()
        )
        yield log
