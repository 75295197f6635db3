"""Fitting a `FittedMassFunction` to a suite, and choosing its form by leaving boxes out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np
import scipy
from jax import Array

from jaxemu._core.whitening import Whitening
from jaxemu._io.model_file import ModelFile, to_array_group
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.halos.calibration.residuals import Residuals, field_widening
from jaxemu.halos.calibration.simulations import MIN_HALOS, Box
from jaxemu.halos.mass_functions import aemulus
from jaxemu.halos.mass_functions.aemulus import (
    SHARED_DEGREE,
    Coordinates,
    FittedMassFunction,
    SimulationCoverage,
)
from jaxemu.halos.mass_functions.base import log_jacobian
from jaxemu.halos.mass_functions.error_field import residual_rms
from jaxemu.halos.peaks import DELTA_C, MASS_RANGE, peaks

Degrees = tuple[int, int, int]
"""Of the polynomial in sigma, Omega_m(z) and mass."""

FORMS: tuple[Degrees, ...] = ((2, 1, 2), (3, 2, 4), (4, 3, 6), (6, 4, 8))
MIN_BOXES = 3

_TINKER_2008 = np.array([[-1.7, 0.0], [0.4, 0.0], [0.9, 0.0], [0.17, 0.0]])
_MIN_EXPECTED = 10


class _BoxTables(NamedTuple):
    """Of one box, with a row for each bin and a column for each node within it."""

    x: Coordinates
    halos_per_multiplicity: np.ndarray
    box: Box

    def halos(self, universal: np.ndarray) -> np.ndarray:
        log_f = aemulus.log_universal(universal, self.x.log_sigma, self.x.Omega_m)
        return self.halos_per_multiplicity * np.exp(log_f)

    def select(self, mask: np.ndarray) -> _BoxTables:
        log_sigma, Omega_m, log_M, summary = self.x
        x = Coordinates(log_sigma[mask], Omega_m[mask], log_M[mask], summary)
        return _BoxTables(x, self.halos_per_multiplicity[mask], self.box.select(mask))

    def whitening(self, expected: np.ndarray) -> np.ndarray:
        """Of counts / expected. The covariance is scaled to `expected`, as it follows the noise."""
        return self.box._compute_whitening_matrix() * np.sqrt(self.box.counts * expected)


@dataclass(frozen=True)
class _Fit:
    coefficients: np.ndarray
    held_out: list[np.ndarray]
    """Each box's counts, as predicted without it."""
    chi2: float
    scatter: np.ndarray
    """The jackknife error over boxes of the prediction, in the bins that are scored."""


def fit_mass_function(
    boxes: Sequence[Box],
    extra: Sequence[Box] = (),
    *,
    forms: Sequence[Degrees] = FORMS,
    simulator: str = "",
) -> tuple[FittedMassFunction, Residuals]:
    """Fit a mass function of M200m to a suite of simulations.

    Args:
        boxes: At least three simulations, such as those of `Suite.read`.
        extra: Simulations that are always in the fit and never scored, such as one of higher
            resolution for lower masses.
        forms: Candidate degrees of the polynomial in sigma, Omega_m(z) and mass, each from 0 to 12.
            The one with the least leave-one-out chi^2 is used.
        simulator: The name of the simulation code, for the model file.

    Returns:
        The mass function, which has a `save(path)` method, and its leave-one-out residuals.

    Raises:
        ValueError: There are fewer than three boxes, a box has no bin of more than 20 halos, or a
            degree is out of range.
    """
    if len(boxes) < MIN_BOXES:
        raise ValueError(f"Leaving one box out needs at least {MIN_BOXES}, not {len(boxes)}.")
    if not forms or not all(0 <= degree <= 12 for form in forms for degree in form):
        raise ValueError(f"forms must list degrees from 0 to 12, not {forms}.")
    for index, box in enumerate((*boxes, *extra)):
        if box.counts.max(initial=0) <= MIN_HALOS:
            raise ValueError(f"Box {index} has no bin with more than {MIN_HALOS} halos.")
    with jax.enable_x64():
        tables = [_tabulate(box) for box in (*boxes, *extra)]
        universal = _fit_universal([t.select(t.box.counts > MIN_HALOS) for t in tables])
        # Choosing bins by their counts would keep those that scattered up.
        tables = [
            t.select((t.halos(universal).sum(axis=1) > _MIN_EXPECTED) | (t.box.counts > MIN_HALOS))
            for t in tables
        ]
        coverage = _compute_coverage(tables)
        fits = [_fit_form(tables, len(boxes), coverage, universal, form) for form in forms]
        best = min(fits, key=lambda fit: fit.chi2)
        scored = [t.select(t.box.counts > MIN_HALOS) for t in tables[: len(boxes)]]
        noise_only = Residuals(
            [t.box for t in scored],
            [n[t.box.counts > MIN_HALOS] for n, t in zip(best.held_out, tables, strict=True)],
            [DELTA_C * np.exp(-t.x.log_sigma.mean(axis=1)) for t in scored],
        )
        residual_model = _fit_error(noise_only, best.scatter)
        residuals = noise_only.with_model(residual_model)
    scores = {"x".join(map(str, form)): fit.chi2 for form, fit in zip(forms, fits, strict=True)}
    arrays = {"coefficients": best.coefficients, "residual_model": residual_model}
    file = ModelFile(
        architecture="tinker+polynomial",
        transform=aemulus.TRANSFORM,
        ranges={"M": MASS_RANGE},
        simulator=simulator,
        seed=0,
        accuracy={"leave_one_out": residuals.summary(), "chi2_of_each_form": scores},
        arrays=to_array_group("coverage", coverage) | arrays | {"universal": universal},
    )
    return FittedMassFunction(file), residuals


def _fit_error(residuals: Residuals, scatter: np.ndarray) -> np.ndarray:
    """Eq. 14 through the fit's own `scatter`, and widened if the residuals ask for more."""
    nu, z, boxes = residuals.nu, residuals.column("z"), []
    shape = scipy.optimize.least_squares(
        lambda x: np.log(residual_rms(x, nu, z) / scatter),
        [1e-3, -2.5, 0.5, 0.0],
        bounds=([1e-5, -6, 0, -2], [1, 0, 1, 2]),
        x_scale=[1e-3, 1, 1, 1],
    ).x
    for box, expected in zip(residuals.boxes, residuals.predictions, strict=True):
        scale = np.sqrt(expected / box.counts)  # Or the noise in the covariance would count too.
        boxes.append(
            replace(box, covariance=np.outer(scale, scale) * np.linalg.inv(box.precision()))
        )
    widening = field_widening(replace(residuals, boxes=boxes).with_model(shape))
    return np.array([widening * shape[0], shape[1] + np.log10(widening), *shape[2:]])


def _compute_coordinates(c: Cosmology, log_M: Array, z: Array) -> tuple[Coordinates, Array]:
    table = peaks(c, log_M, z)
    x = Coordinates.from_peaks(c, table, z[:, None])
    return x._replace(log_M=log_M[None], summary=x.summary[None]), log_jacobian(c, log_M, table)


def _tabulate(box: Box) -> _BoxTables:
    log_M, weights = box.quadrature()
    x, jacobian = box.tabulate(jax.tree_util.Partial(_compute_coordinates), log_M)
    return _BoxTables(x._replace(summary=x.summary[0]), weights * np.exp(jacobian), box)


def _compute_coverage(tables: list[_BoxTables]) -> SimulationCoverage:
    values = [np.concatenate([np.ravel(t.x[axis]) for t in tables]) for axis in range(3)]
    bounds = np.array([[x.min() - 0.01, x.max() + 0.01] for x in values])
    typical = np.median([[t.x.log_M.min(), t.box.z.max()] for t in tables], axis=0)
    summaries = np.array([t.x.summary for t in tables])
    offsets = summaries - summaries.mean(axis=0)
    covariance = np.cov(summaries.T) + np.diag(aemulus.MIN_STANDARD_DEVIATIONS**2)
    reach = np.sqrt(Whitening.from_covariance(covariance).compute_chi2(offsets).max())
    return SimulationCoverage(
        bounds, typical, summaries.mean(axis=0), covariance, np.asarray(reach)
    )


def _fit_universal(tables: list[_BoxTables]) -> np.ndarray:
    whitenings = [t.whitening(t.box.counts) for t in tables]

    def residuals(flat: np.ndarray) -> np.ndarray:
        fit = flat.reshape(_TINKER_2008.shape)
        ratios = [np.log(t.box.counts / t.halos(fit).sum(axis=1)) for t in tables]
        data = map(np.matmul, whitenings, ratios, strict=True)
        return np.concatenate([*data, (fit - _TINKER_2008).ravel()])  # A weak prior.

    return scipy.optimize.least_squares(residuals, _TINKER_2008.ravel()).x.reshape(-1, 2)


def _fit_form(
    tables: list[_BoxTables],
    scored: int,
    coverage: SimulationCoverage,
    universal: np.ndarray,
    form: Degrees,
) -> _Fit:
    """Bayesian linear regression of ln(counts), with the priors' widths that have most evidence."""
    shape = (form[0] + 1, form[1] + 1, form[2] + SHARED_DEGREE + 2, 1 + len(coverage.centre))
    terms = np.indices(shape).reshape(4, -1)
    varies = terms[3] > 0
    degrees = terms[:3] - np.outer([0, 0, form[2] + 1], varies)
    is_included = degrees.sum(axis=0) <= np.where(varies, SHARED_DEGREE, max(form))
    is_included &= varies == (terms[2] > form[2])
    terms, degrees = terms[:, is_included], degrees[:, is_included]
    designs, baselines = [], []
    for t in tables:
        *factors, cosmology = map(np.asarray, coverage.factors(t.x, shape))
        halos = t.halos(universal)
        products = factors[0][terms[0]] * factors[1][terms[1]] * factors[2][terms[2]]
        baselines.append(halos.sum(axis=1))
        designs.append((np.sum(products * halos, axis=2) / baselines[-1]).T * cosmology[terms[3]])
    # A term's log-width is a constant, less a step for each degree and for its cosmological factor.
    steps = np.column_stack([*degrees, np.eye(shape[3])[terms[3]][:, 1:], np.ones(len(terms.T))])
    mean = np.zeros(len(steps))
    for _ in range(3):  # Gauss-Newton steps, since the counts are exponential in the terms.
        whitened, targets = [], []
        for t, design, baseline in zip(tables, designs, baselines, strict=True):
            expected = baseline * np.exp(design @ mean)
            whitening = t.whitening(expected)
            whitened.append(whitening @ design)
            targets.append(whitening @ (design @ mean + t.box.counts / expected - 1))
        stacked = np.vstack(whitened)
        gram, moments = stacked.T @ stacked, stacked.T @ np.concatenate(targets)
        system = gram + np.diag(_fit_prior_precisions(gram, moments, steps))
        mean = np.linalg.solve(system, moments)
    held_out, solutions, chi2 = [], [], 0.0
    for box_design, y, design, baseline in zip(
        whitened[:scored], targets, designs, baselines, strict=True
    ):
        held_out_solution = np.linalg.solve(
            system - box_design.T @ box_design, moments - box_design.T @ y
        )
        held_out.append(baseline * np.exp(design @ held_out_solution))
        solutions.append(held_out_solution)
        chi2 += float(np.sum((y - box_design @ held_out_solution) ** 2))
    coefficients = np.zeros(shape)
    coefficients[tuple(terms)] = mean
    rows = [x[t.box.counts > MIN_HALOS] for x, t in zip(designs[:scored], tables, strict=True)]
    scatter = np.sqrt(scored - 1) * np.std(np.vstack(rows) @ np.transpose(solutions), axis=1)
    return _Fit(coefficients, held_out, chi2, scatter + 1e-6)


def _fit_prior_precisions(gram: np.ndarray, moments: np.ndarray, steps: np.ndarray) -> np.ndarray:
    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        """-2 ln(evidence) and its gradient."""
        precisions = np.exp(2 * steps @ x)
        inverse = np.linalg.inv(gram + np.diag(precisions))
        mean = inverse @ moments
        value = -moments @ mean - np.linalg.slogdet(inverse)[1] - np.log(precisions).sum()
        return value, 2 * (precisions * (mean**2 + np.diag(inverse)) - 1) @ steps

    bounds = [(0.0, 4.0)] * (steps.shape[1] - 1) + [(2.0, 8.0)]
    best = scipy.optimize.minimize(loss, np.mean(bounds, axis=1) / 2, jac=True, bounds=bounds)
    return np.exp(2 * steps @ best.x)
