"""A regression as every architecture sees it: inputs in [-1, 1], and targets in units of chi."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from rich.progress import Progress

from jaxemu._core.numerics import Values
from jaxemu.emulation.training.disk_array import DiskArray


@dataclass(eq=False)
class RegressionDataset:
    """The training rows, the held-out rows, and the learning curve so far."""

    names: tuple[str, ...]
    inputs: DiskArray
    targets: DiskArray
    jacobians: DiskArray | None
    """Shape (rows, inputs, targets)."""
    target_rms: np.ndarray
    """The rms of each target."""
    held_out_inputs: np.ndarray
    held_out_targets: np.ndarray
    seed: int
    fingerprint: str
    """Identifies the data and the settings, for the checkpoint."""
    checkpoint: Path | None
    progress: bool
    curve: list[list[float]] = field(default_factory=list)
    """Rows of step, seconds, and the median and mean Delta chi^2 of the held-out rows."""
    _last_record_time: float = field(default_factory=time.perf_counter)

    def record_validation(self, step: int, predictions: Values, tolerance: float = 0.0) -> bool:
        """Append the error of `predictions`, and return if it is within `tolerance` of the best."""
        chi2 = np.sum((np.asarray(predictions, float) - self.held_out_targets) ** 2, axis=1)
        if not np.isfinite(chi2).all():
            raise ValueError(f"The fit has diverged at step {step}. Lower learning_rate.")
        now = time.perf_counter()
        seconds = now - self._last_record_time + (self.curve[-1][1] if self.curve else 0)
        self._last_record_time = now
        self.curve.append([step, seconds, float(np.median(chi2)), float(chi2.mean())])
        return self.curve[-1][3] <= (1 + tolerance) * min(row[3] for row in self.curve)

    def track_progress[T](self, steps: Iterable[T], total: int | None = None) -> Iterator[T]:
        """`steps`, with a progress bar that shows the held-out error."""
        with Progress(disable=not self.progress) as bar:
            task = bar.add_task("Training", total=total, completed=len(self.curve))
            for step in steps:
                yield step
                text = f"Training: median Δχ² {self.curve[-1][2]:.3g}"
                bar.update(task, advance=1, description=text)
