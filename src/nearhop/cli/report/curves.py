"""Learning curves: for each data set, the loss and the validation metric of each cell's choice."""

import io
import warnings
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from nearhop.cli.report.cells import Report, Setting
from nearhop.cli.report.tables import plain


def curves(report: Report, formats: tuple[str, ...]) -> dict[str, bytes]:
    """One figure in each format. A line is the mean over seeds, and its band their range."""
    files = {}
    with rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((10, 3.2 * len(report.metrics)), layout="constrained")
        grid = figure.subplots(len(report.metrics), 2, squeeze=False)
        for (data, metric), (left, right) in zip(report.metrics.items(), grid, strict=True):
            lines = {}
            for number, model in enumerate(report.models):
                if (cell := report.cells.get((model, data))) and cell.chosen:
                    lines[plain(model)] = _draw(left, cell.chosen, "losses", f"C{number}")
                    _draw(right, cell.chosen, "val_metrics", f"C{number}")
            left.set(title=plain(data), xlabel="epoch", ylabel="training loss")
            right.set(title=plain(data), xlabel="epoch", ylabel=plain(f"validation {metric}"))
            left.legend(lines.values(), lines.keys(), loc="upper right")
        figure.supxlabel("A line is the mean over seeds, and its band their range.", size="small")
        for name in formats:
            figure.savefig(file := io.BytesIO(), format=name, dpi=130)
            files[name] = file.getvalue()
    return files


def curve(setting: Setting, field: str) -> np.ndarray:
    """Rows of the epoch and the least, mean and greatest value among the seeds that have one."""
    values = defaultdict(list)
    for run in setting.runs:
        for epoch, value in enumerate(run.result.get(field, ()), 1):
            if value is not None:
                values[epoch].append(value)
    rows = [(epoch, min(v), sum(v) / len(v), max(v)) for epoch, v in sorted(values.items())]
    return np.reshape(rows, (-1, 4))


def _draw(axes: Any, setting: Setting, field: str, color: str) -> Any:
    epochs, least, mean, most = curve(setting, field).T
    axes.fill_between(epochs, least, most, color=color, alpha=0.2, linewidth=0)
    axes.grid(alpha=0.3)
    return axes.plot(epochs, mean, color=color, marker="o" if len(epochs) == 1 else None)[0]
