"""From a training set on disk to an emulator."""

import hashlib
import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from itertools import pairwise, starmap
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jaxemu._io.files import PathLike
from jaxemu._io.model_file import ModelFile
from jaxemu.emulation.emulator import TRANSFORM, Emulator
from jaxemu.emulation.generation.designs import Design
from jaxemu.emulation.metric import Metric
from jaxemu.emulation.regression.architectures import Architecture, SeparablePolynomial
from jaxemu.emulation.regression.dataset import RegressionDataset
from jaxemu.emulation.regression.input_scaling import InputScaling
from jaxemu.emulation.regression.pca import PCA
from jaxemu.emulation.training.encoding import Encoder, OutputPart
from jaxemu.emulation.training.split import split_training_set
from jaxemu.emulation.training.summary import summarise_training_set


def train(
    folder: PathLike,
    design: Design,
    architecture: Architecture | None = None,
    *,
    covariance: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    cut_weight: float = 0.1,
    lost_chi2: float = 1e-4,
    log_outputs: bool | None = None,
    split_at: Sequence[int] = (),
    seed: int = 0,
    checkpoint: PathLike | None = None,
    keep_checkpoint: bool = False,
    progress: bool = False,
) -> Emulator:
    """Fit an emulator to a training set.

    A tenth of the samples, up to 2000, is held out to choose the best stage of the fit.

    Args:
        folder: The directory that `generate` or `import_arrays` wrote.
        design: The design of the samples. Its ranges become the emulator's.
        architecture: The regression. The default is `SeparablePolynomial()`.
        covariance: Of the flattened outputs, with shape (entries, entries). It defines Delta chi^2.
            Without it, an rms error of 1% of each output's standard deviation is Delta chi^2 = 1.
        mask: True for the entries that an analysis uses, with shape (entries,).
        cut_weight: The fraction of Delta chi^2, in (0, 1], that is taken without `mask`.
        lost_chi2: The mean Delta chi^2 that dropping principal components may cost.
        log_outputs: Whether to fit the logarithm of the outputs. By default it does if all are
            positive and there is no `covariance`.
        split_at: Increasing indices at which the flattened outputs are split into parts. Each part
            has its own principal components and regression.
        seed: Of the held-out samples and the initial weights.
        checkpoint: A directory from which a network's training resumes.
        keep_checkpoint: Whether to keep the checkpoint after training ends.
        progress: Whether to show a progress bar.

    Returns:
        The emulator, with the held-out error in its `accuracy`.

    Raises:
        OutOfRangeError: A sample lies outside the ranges of `design`.
        ValueError: There are fewer than 10 successful samples, they do not span `design`, an option
            is invalid, the checkpoint belongs to another job, or the fit diverges.
    """
    architecture = architecture or SeparablePolynomial()
    if covariance is None and mask is not None:
        raise ValueError("A mask needs a covariance.")
    if not 0 < cut_weight <= 1:
        raise ValueError(f"cut_weight = {cut_weight} must be above 0 and at most 1")
    summary = summarise_training_set(folder, design)
    slices = _split_entries(split_at, summary.entries)
    pca_outputs, held_out_outputs, held_out_indices, min_output, digest = split_training_set(
        summary, seed
    )
    log_outputs = _resolve_log_outputs(log_outputs, covariance, min_output)
    if log_outputs:
        pca_outputs, held_out_outputs = np.log(pca_outputs), np.log(held_out_outputs)

    arrays = {}
    # One training point, by which validation knows its own training set.
    arrays["witness"] = np.array([summary.example.good_inputs[n][0] for n in design.ranges])
    if covariance is None:
        metric = Metric.from_standard_deviation(pca_outputs)
        arrays["errors"] = metric.errors
    else:
        metric = Metric.from_covariance(covariance, summary.entries, mask, cut_weight)
    parts, error = [], 0.0
    for entries in slices:
        part_metric = metric.select_entries(entries)
        parts.append(_fit_part(pca_outputs, entries, part_metric, lost_chi2 / len(slices)))
        error += _compute_truncation_chi2(held_out_outputs, parts[-1], part_metric)
    arrays["mean"] = np.concatenate([part.pca.mean for part in parts])

    scaling = InputScaling.from_ranges(design.all_ranges, design.logarithmic)
    encoder = Encoder(scaling, log_outputs, parts)
    options = (design, architecture, cut_weight, lost_chi2, log_outputs, slices, seed)
    identity = (digest, _hash_arrays(covariance, mask), options)
    with tempfile.TemporaryFile(dir=folder) as temporary_file:
        encoded = encoder.encode(summary, held_out_indices, temporary_file)
        for index, part in enumerate(parts):
            dataset = RegressionDataset(
                names=scaling.names,
                inputs=encoded.inputs,
                targets=encoded.targets[index],
                jacobians=encoded.jacobians[index] if encoded.jacobians else None,
                target_rms=part.amplitude_rms,
                held_out_inputs=encoded.held_out_inputs,
                held_out_targets=encoded.held_out_targets[index],
                seed=seed,
                fingerprint=repr((*identity, part.entries)),
                checkpoint=None if checkpoint is None else Path(checkpoint, f"part-{index}.npz"),
                progress=progress,
            )
            arrays |= {f"{index}/regression/{n}": x for n, x in architecture.fit(dataset).items()}
            arrays[f"{index}/modes"] = part.pca.components.astype(np.float32)
            arrays[f"{index}/curve"] = np.array(dataset.curve)
            error += min(row[3] for row in dataset.curve)
    if checkpoint is not None and not keep_checkpoint:
        clear_checkpoint(checkpoint)

    file = ModelFile(
        architecture=architecture.type,
        transform=TRANSFORM,
        ranges=design.all_ranges,
        simulator=summary.example.simulator,
        seed=seed,
        accuracy={"held_out": {"points": len(held_out_indices), "mean": error}},
        settings={
            "architecture": architecture.model_dump(),
            "logarithmic": list(design.logarithmic),
            "log_outputs": log_outputs,
            "shape": list(summary.example.outputs.shape[1:]),
            "parts": len(parts),
            "training_runs": summary.size,
            "jaxemu_version": version("jaxemu"),
        },
        arrays=arrays,
    )
    return Emulator(file)


def clear_checkpoint(directory: PathLike) -> None:
    """Delete what `train` has saved in `directory`."""
    for path in Path(directory).glob("part-*.npz"):
        path.unlink()


def _split_entries(split_at: Sequence[int], entries: int) -> list[slice]:
    edges = [0, *split_at, entries]
    if (np.diff(edges) <= 0).any():
        raise ValueError(
            f"split_at must increase, and lie within the {entries} outputs: {list(split_at)}"
        )
    return list(starmap(slice, pairwise(edges)))


def _resolve_log_outputs(
    requested: bool | None, covariance: ArrayLike | None, min_output: float
) -> bool:
    is_supported = covariance is None and bool(min_output > 0)
    if requested and not is_supported:
        raise ValueError("log_outputs needs positive outputs, and no covariance.")
    return is_supported if requested is None else bool(requested)


def _fit_part(outputs: np.ndarray, entries: slice, metric: Metric, max_chi2: float) -> OutputPart:
    pca = PCA.fit(outputs[:, entries], metric, max_residual_chi2=max_chi2)
    return OutputPart(entries, pca, pca.encode(outputs[:, entries]).std(axis=0))


def _compute_truncation_chi2(outputs: np.ndarray, part: OutputPart, metric: Metric) -> float:
    """The mean Delta chi^2 outside the principal components of `part`."""
    centred = outputs[:, part.entries] - part.pca.mean
    residuals = centred - part.pca.project(centred) @ part.pca.components
    return float(metric.compute_chi2(residuals).mean())


def _hash_arrays(*arrays: ArrayLike | None) -> str:
    content = b"".join(np.asarray(x, float).tobytes() for x in arrays if x is not None)
    return hashlib.sha256(content).hexdigest()
