"""Building the emulator of CLASS's linear spectrum from its recipe."""

from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import jax
import numpy as np
from pydantic import PositiveInt
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from jaxemu._core.schema import Section
from jaxemu._io.model_file import ModelFile
from jaxemu.cosmology import boltzmann
from jaxemu.cosmology.named import from_params
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power import analytic_power, emulated_power
from jaxemu.cosmology.power.emulated_power import (
    LOG_K_GRID,
    N_SMOOTH,
    N_WIGGLES,
    TIME_GRID,
    WIGGLE_GRID,
    EmulatedPower,
)
from jaxemu.emulation.generation.designs import Design
from jaxemu.emulation.generation.driver import Simulator
from jaxemu.emulation.generation.training_set import TrainingSet
from jaxemu.emulation.metric import summarise_errors
from jaxemu.emulation.regression.pca import PCARegression
from jaxemu.emulation.regression.polynomial import Polynomial
from jaxemu.pretrained.recipes import (
    concatenate_with_weights,
    generate_training_sets,
    has_early_matter_domination,
)

_LOG_K = np.log(boltzmann.TRAINING_K)
_JOIN = boltzmann.N_LARGE_SCALES
_TAIL_STRIDE = 10  # The tail is smooth, so every tenth wavenumber describes it.


class LinearPowerRecipe(Section):
    """The designs and the size of the fit."""

    model: Literal["linear_power"]
    large_scales: dict[str, Design]
    small_scales: dict[str, Design]
    test: dict[str, Design]
    test_large_scales: dict[str, Design]
    weights: dict[str, float] = {}
    """How much an error counts in each training design; 1 unless given."""
    components: PositiveInt
    max_degree: PositiveInt
    max_terms: PositiveInt

    def build(self, work: Path, progress: bool = False) -> ModelFile:
        """Run CLASS wherever `work` has no result yet, fit, and measure the accuracy."""

        def simulate(stage: str, simulator: Simulator) -> dict[str, TrainingSet]:
            designs: dict[str, Design] = getattr(self, stage)
            # Samples beyond the joint limits of the spectrum constrain the fit at those limits.
            points = {name: x.points(has_early_matter_domination) for name, x in designs.items()}
            return generate_training_sets(
                simulator, points, work / stage, timeout=900, progress=progress
            )

        large_scales = simulate("large_scales", boltzmann.large_scale_spectrum)
        small_scales = simulate("small_scales", boltzmann.whole_spectrum)
        tests = simulate("test", boltzmann.whole_spectrum)
        tests |= simulate("test_large_scales", boltzmann.large_scale_spectrum)
        with jax.enable_x64():
            emulator = self.fit(large_scales, small_scales)
        return ModelFile(
            architecture="pca+polynomial",
            transform=emulated_power.TRANSFORM,
            ranges=emulated_power.RANGES,
            simulator=f"classy {version('classy')}",
            seed=next(iter(self.large_scales.values())).seed,
            accuracy={name: measure_accuracy(emulator, samples) for name, samples in tests.items()},
            arrays=emulator.regression.to_arrays(),
        )

    def fit(
        self, large_scales: Mapping[str, TrainingSet], small_scales: Mapping[str, TrainingSet]
    ) -> EmulatedPower:
        """Fit the remainder, after extending each large-scale sample with a predicted tail."""
        tail = self._fit_tail(small_scales)
        c, inputs, remainder, weights = self._compute_remainders(large_scales)
        remainder = np.concatenate([remainder, remainder[..., -1:] + tail(inputs)], axis=-1)
        outputs, troughs = _encode(c, remainder)
        # Where the transfer function crosses zero its sign is lost, and the row would mislead.
        weights = weights * np.clip(troughs / 0.5, 0, 1) ** 4
        scale = np.repeat([1.0, 0.1, 1.0], [N_SMOOTH, N_WIGGLES, N_SMOOTH])
        regression = PCARegression.fit_polynomial(
            inputs,
            outputs,
            component_count=self.components,
            errors=scale,
            max_degree=self.max_degree,
            max_terms=self.max_terms,
            weights=weights,
        )
        return EmulatedPower(regression)

    def _fit_tail(self, samples: Mapping[str, TrainingSet]) -> Callable[[np.ndarray], np.ndarray]:
        """Predict the remainder past the join, relative to its value there."""
        _, inputs, remainder, weights = self._compute_remainders(samples)
        nodes = slice(_JOIN - 1, None, _TAIL_STRIDE)
        tails = remainder[..., nodes] - remainder[..., nodes][..., :1]
        polynomial = Polynomial.fit(
            inputs, tails.reshape(len(tails), -1), max_degree=5, max_terms=200, weights=weights
        )

        def predict(inputs: np.ndarray) -> np.ndarray:
            coarse = np.reshape(jax.vmap(polynomial)(inputs), (-1, *tails.shape[1:]))
            return CubicSpline(_LOG_K[nodes], coarse, axis=-1)(_LOG_K[_JOIN:])

        return predict

    def _compute_remainders(
        self, samples: Mapping[str, TrainingSet]
    ) -> tuple[Cosmology, np.ndarray, np.ndarray, np.ndarray]:
        """Cosmologies, inputs, ln(CLASS / analytic) as (sample, field, time, k), and weights."""
        combined, weights = concatenate_with_weights(samples, self.weights)
        c = _get_cosmologies(combined)
        log_k, z = _LOG_K[: combined.outputs.shape[-1]], boltzmann.TRAINING_Z

        def analytic(c: Cosmology) -> jax.Array:
            tables = jax.numpy.stack(
                [emulated_power.free_streaming_table(c, cold) for cold in (True, False)]
            )
            return (
                TIME_GRID.matrix((1 + z) ** -0.5) @ LOG_K_GRID.interpolate(tables, log_k)
                + analytic_power.log_smooth_power(c, log_k)
                + 2 * analytic_power.log_growth(c, z)[:, None]
            )

        to_nodes = np.linalg.pinv(TIME_GRID.matrix((1 + z) ** -0.5))
        remainder = to_nodes @ (combined.outputs - np.asarray(jax.jit(jax.vmap(analytic))(c)))
        inputs = np.asarray(jax.vmap(emulated_power.regression_inputs)(c))
        return c, inputs, remainder, weights


def compute_errors(emulator: EmulatedPower, samples: TrainingSet) -> np.ndarray:
    """P / P_CLASS - 1 with shape (sample, field, z, k)."""
    log_k = _LOG_K[: samples.outputs.shape[-1]]

    def both_fields(c: Cosmology) -> list[jax.Array]:
        return [emulator.log_power(c, log_k, boltzmann.TRAINING_Z, cold) for cold in (True, False)]

    predicted = np.stack(jax.jit(jax.vmap(both_fields))(_get_cosmologies(samples)), axis=1)
    return np.expm1(predicted - samples.outputs)


def measure_accuracy(emulator: EmulatedPower, samples: TrainingSet) -> dict[str, float]:
    """The rms and the worst fractional error over both fields and the whole training grid."""
    return summarise_errors(compute_errors(emulator, samples))


def _get_cosmologies(samples: TrainingSet) -> Cosmology:
    return from_params(boltzmann.DEFAULTS | samples.good_inputs)


def _encode(c: Cosmology, remainder: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The regression's outputs for each sample, and the depth of its deepest baryon trough."""
    transfer = np.exp(remainder[:, 0].mean(axis=1) / 2)
    envelope = gaussian_filter1d(transfer, 0.6 / np.diff(_LOG_K).mean(), mode="nearest")
    ratio = transfer / envelope

    phase = np.linspace(WIGGLE_GRID.start, WIGGLE_GRID.stop, 4 * WIGGLE_GRID.size)
    taper = _smoothstep(np.log(phase / phase[0]) / 1.2) * _smoothstep(
        np.log(phase[-1] / phase) / 0.5
    )
    horizons = np.asarray(jax.vmap(analytic_power.sound_horizon)(c))
    sampled = [
        CubicSpline(_LOG_K, row - 1)(np.log(phase**2 / horizon))
        for row, horizon in zip(ratio, horizons, strict=True)
    ]
    wiggles = (taper * np.array(sampled)) @ np.linalg.pinv(WIGGLE_GRID.basis(phase)).T

    explained = jax.vmap(emulated_power.log_wiggles, (0, 0, None))(c, wiggles, _LOG_K)
    rest = remainder - np.asarray(explained)[:, None, None]
    smooth = (rest @ np.linalg.pinv(LOG_K_GRID.matrix(_LOG_K)).T).reshape(len(rest), 2, -1)
    return np.hstack([smooth[:, 0], wiggles, smooth[:, 1]]), ratio.min(axis=1)


def _smoothstep(x: np.ndarray) -> np.ndarray:
    """From 0 at x = 0 to 1 at x = 1, with two vanishing derivatives at both ends."""
    x = np.clip(x, 0, 1)
    return x**3 * (10 - 15 * x + 6 * x**2)
