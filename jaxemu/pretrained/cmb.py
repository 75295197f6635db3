"""Building the emulator of CLASS's lensed spectra from its recipe."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
from pydantic import PositiveFloat, PositiveInt

from jaxemu._core.numerics import as_float
from jaxemu._core.schema import Section
from jaxemu._core.whitening import Whitening
from jaxemu._io.model_file import ModelFile
from jaxemu.cosmology import boltzmann, cmb, named
from jaxemu.cosmology.cmb import GRID, N_LOW, EmulatedSpectra
from jaxemu.cosmology.recombination import acoustic_angle
from jaxemu.emulation.generation.designs import Columns, Design
from jaxemu.emulation.generation.training_set import TrainingSet
from jaxemu.emulation.regression.pca import PCARegression
from jaxemu.likelihoods.planck import BandPowers, planck_low_ell, plik_lite
from jaxemu.model import Model
from jaxemu.pretrained.recipes import concatenate_with_weights, generate_training_sets

_STRETCHED_ELL_MAX, _ROW_LENGTH = 2900, 3500


def compute_angle_ratios(points: Columns) -> np.ndarray:
    """The acoustic angle of each point over Planck's; NaN out of range."""
    return np.asarray(jax.vmap(acoustic_angle)(named.cosmology_of(points))) / cmb.PLANCK_ANGLE


def simulate(params: Mapping[str, float]) -> np.ndarray:
    """CLASS's spectra as far as the stretched grid reaches, padded with zeros."""
    stretch = compute_angle_ratios({name: np.array([value]) for name, value in params.items()})[0]
    inputs: Any = named.cosmology_of(params).as_dict() | {"tau": params["tau"]}
    spectra = boltzmann.lensed_spectra(inputs, int(_STRETCHED_ELL_MAX / stretch))
    return np.pad(spectra, ((0, 0), (0, _ROW_LENGTH - spectra.shape[1]))).astype(np.float32)


class AngleDesign(Design):
    """Points whose acoustic angle is within a fraction `angle_width` of Planck's."""

    angle_width: PositiveFloat

    def accepts(self, points: Columns) -> np.ndarray:
        """Which of `points` to keep."""
        near = np.abs(compute_angle_ratios(points) - 1) <= self.angle_width
        return near & (points["w0"] + points["wa"] <= cmb.MAX_EARLY_W)


class CmbRecipe(Section):
    """The designs, and the size of the fit of the low and of the high part."""

    model: Literal["cmb"]
    training: dict[str, AngleDesign]
    test: dict[str, AngleDesign]
    weights: dict[str, float] = {}
    """How much an error counts in each training design; 1 unless given."""
    components: tuple[PositiveInt, PositiveInt]
    max_degree: PositiveInt
    max_terms: tuple[PositiveInt, PositiveInt]

    def build(self, work: Path, progress: bool = False) -> ModelFile:
        """Run CLASS wherever `work` has no result yet, fit, and measure the accuracy."""

        def generate_stage(stage: str) -> dict[str, TrainingSet]:
            points = {name: x.points(x.accepts) for name, x in getattr(self, stage).items()}
            return generate_training_sets(
                simulate, points, work / stage, timeout=900, progress=progress
            )

        training, tests = generate_stage("training"), generate_stage("test")
        with jax.enable_x64():
            emulator = self.fit(training)
        low, high = emulator.parts
        return ModelFile(
            architecture="pca+polynomial",
            transform=cmb.TRANSFORM,
            ranges=cmb.RANGES,
            simulator=f"classy {version('classy')}",
            seed=next(iter(self.training.values())).seed,
            accuracy={name: measure_accuracy(emulator, test) for name, test in tests.items()},
            arrays=low.to_arrays("0/") | high.to_arrays("1/"),
        )

    def fit(self, samples: Mapping[str, TrainingSet]) -> EmulatedSpectra:
        """Fit the spline coefficients, weighing each by the cosmic variance of its multipoles."""
        combined, weights = concatenate_with_weights(samples, self.weights)
        points: Any = combined.good_inputs
        c, tau, stretch = named.cosmology_of(points), points["tau"], compute_angle_ratios(points)
        ell = np.arange(2.0, _ROW_LENGTH)
        primordial = np.asarray(jax.vmap(cmb.log_primordial)(c, tau, stretch[:, None] * ell))
        rows = zip(combined.outputs[..., 2:].astype(float), stretch, primordial, strict=True)
        splines = np.array([_fit_spline(ell, *row) for row in rows])
        modes = np.sqrt((2 * ell + 1) @ GRID.basis(cmb.position(ell, 1)))
        parts = []
        for part, inputs in enumerate(jax.vmap(cmb.regression_inputs)(c, tau, as_float(stretch))):
            nodes = slice(N_LOW, None) if part else slice(N_LOW)
            outputs = splines[..., nodes].reshape(len(splines), -1)
            scale = np.tile(1 / modes[nodes].clip(max=100), 3)  # Noise takes over at high ell.
            regression = PCARegression.fit_polynomial(
                np.asarray(inputs),
                outputs,
                component_count=self.components[part],
                max_degree=self.max_degree,
                max_terms=self.max_terms[part],
                errors=scale,
                weights=weights,
            )
            parts.append(regression)
        return EmulatedSpectra(parts)


def measure_accuracy(emulator: EmulatedSpectra, samples: TrainingSet) -> dict[str, Any]:
    """Delta chi^2 from CLASS under Planck's errors."""
    points, ell = samples.good_inputs, np.arange(2.0, cmb.MAX_ELL + 1)
    predict = jax.jit(jax.vmap(lambda c, tau: emulator(c, tau, ell)))
    predicted = np.array(predict(named.cosmology_of(points), points["tau"]), np.float64)
    expected = samples.outputs[..., 2 : cmb.MAX_ELL + 1]

    def compute_bandpowers(model: Model, spectra: np.ndarray) -> np.ndarray:
        assert isinstance(model, BandPowers)
        return np.asarray(jax.vmap(model.binned)(spectra[..., model.ell.astype(int) - 2]), float)

    chi2 = {}
    for name, likelihood in {"35_to_396": plik_lite(35, 396), "all_613_bins": plik_lite()}.items():
        error = compute_bandpowers(likelihood.model, predicted - expected)
        chi2[name] = Whitening.from_covariance(likelihood.covariance).compute_chi2(error)
    low = planck_low_ell()
    ratio = (compute_bandpowers(low.model, predicted) - low.offset) / (
        compute_bandpowers(low.model, expected) - low.offset
    )
    chi2["low_ell_ee"] = np.sum((np.log(ratio) / low.sigma) ** 2, axis=1)
    figures = {n: {"median": float(np.median(x)), "worst": float(x.max())} for n, x in chi2.items()}
    return {"cosmologies": len(expected), **figures}


def _fit_spline(
    ell: np.ndarray, spectra: np.ndarray, stretch: float, primordial: np.ndarray
) -> np.ndarray:
    """The least-squares coefficients (3, nodes + 2) of one sample."""
    positions = np.asarray(cmb.position(ell, stretch))
    kept = positions <= GRID.stop
    (tt, te, ee), primordial = spectra[:, kept], primordial[kept]
    values = np.array([np.log(tt) - primordial, te / np.sqrt(tt * ee), np.log(ee) - primordial])
    design = GRID.sparse_basis(positions[kept])
    # The first nodes are closer than the multipoles, so smoothness must settle them.
    third_differences = np.diff(np.eye(GRID.size + 2), 3, axis=0)
    gram = (design.T @ design).toarray() + 1e-5 * third_differences.T @ third_differences
    return np.linalg.solve(gram, design.T @ values.T).T
