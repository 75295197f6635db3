"""Masks that remove small scales. Attach one with `survey.replace(mask=...)`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import scipy
from jaxtyping import Bool

from jaxemu._core.names import require_known
from jaxemu.cosmology.background import comoving_distance
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.lensing.layout import PROBE_TRACERS
from jaxemu.lensing.statistics.bandpowers import Bandpowers
from jaxemu.lensing.statistics.base import TwoPointStatistic
from jaxemu.lensing.statistics.correlation_function import ARCMIN, CorrelationFunction
from jaxemu.lensing.survey import Survey
from jaxemu.lensing.tracers.galaxies import GalaxyTracer
from jaxemu.lensing.two_point import TwoPointModel, drop_removed_params
from jaxemu.model import Params

_REFERENCE = Cosmology(Omega_m=0.3, Omega_b=0.05, h=0.7, n_s=0.96, ln10As=3.0)
_BESSEL_ORDERS = {"xi_plus": 0, "xi_minus": 4}
_WINDOW_FRACTION = 0.95  # Tabulated windows have tails, which would cross any limit.


def scale_cuts(
    survey: Survey,
    *,
    theta_min: Mapping[str, float] | None = None,
    theta_max: Mapping[str, float] | None = None,
    ell_max: float | None = None,
    R_min: float | None = None,
    cosmology: Cosmology = _REFERENCE,
) -> Bool[np.ndarray, " entry"]:
    """Select the angular bins and bands that lie wholly within every limit given.

    A tabulated window ends at the multipole that encloses 95% of its absolute weight.

    Args:
        survey: Its own mask plays no part.
        theta_min: Arcmin by the name of a probe, or else by its kind of correlation function.
        theta_max: Likewise.
        ell_max: Cuts xi_plus and xi_minus at the first zero of J_0 and J_4, and every statistic
            that is not a correlation function at that multipole.
        R_min: Comoving Mpc/h. It cuts the pairs that have a lens bin, at the angle R_min / chi or
            the multipole 2 pi chi / R_min, with chi at the mean redshift of the nearer lens bin.
        cosmology: For that distance.

    Returns:
        True for the entries to keep.

    Raises:
        ValueError: A limit is not positive, or a key names no correlation function.
    """
    theta_min, theta_max, layout = theta_min or {}, theta_max or {}, survey.layout
    angular = {x.probe for x in layout.observables if isinstance(x.statistic, CorrelationFunction)}
    known = angular | (PROBE_TRACERS.keys() - set(layout.probes))
    for name in {*theta_min, *theta_max} & set(layout.probes) - angular:
        raise ValueError(f"{name} has no angular bins. Cut it with ell_max or R_min.")
    require_known([*theta_min, *theta_max], sorted(known), "probe")
    given = {"ell_max": ell_max, "R_min": R_min}
    for name, value in (*given.items(), *theta_min.items(), *theta_max.items()):
        if value is not None and not value > 0:
            raise ValueError(f"The scale cut for {name} must be positive, not {value}")

    lens_angles = np.zeros(len(layout.blocks))
    if R_min is not None:
        lens_angles = R_min / _compute_distances(survey, cosmology)[layout.block_tracers].min(
            axis=1
        )
    masks = []
    for observable, lens_angle in zip(layout.block_observables, lens_angles, strict=True):
        if not isinstance(statistic := observable.statistic, CorrelationFunction):
            ell = _find_last_multipoles(statistic)
            masks.append((ell <= (ell_max or np.inf)) & (ell * lens_angle <= 2 * np.pi))
            continue
        (low, high), probe, kind = statistic.theta_limits, observable.probe, statistic.kind
        smallest = max(theta_min.get(probe, theta_min.get(kind, 0.0)), lens_angle / ARCMIN)
        if ell_max is not None and kind in _BESSEL_ORDERS:
            first_zero = scipy.special.jn_zeros(_BESSEL_ORDERS[kind], 1)[0]
            smallest = max(smallest, first_zero / ell_max / ARCMIN)
        largest = theta_max.get(probe, theta_max.get(kind, np.inf))
        masks.append((low >= smallest * (1 - 1e-9)) & (high <= largest * (1 + 1e-9)))
    return np.concatenate(masks)


def linear_scale_cuts(
    model: TwoPointModel, params: Params, max_chi2: float = 1.0
) -> Bool[np.ndarray, " entry"]:
    """Cut further than the survey's mask, until linear theory is within `max_chi2` of `model`.

    This is the search of Zhong et al. (2024), section 3. Each step removes the smallest remaining
    angle, or the highest multipole, of whichever bin pair lowers chi-squared the most.

    Args:
        model: Its survey needs a covariance. Linear theory leaves out its `baryons`.
        params: Scalar parameters, at which the two models are compared.
        max_chi2: The limit on their difference.

    Returns:
        True for the entries to keep.

    Raises:
        ValueError: `max_chi2` is not positive, or the survey has no covariance.
    """
    if not max_chi2 > 0:
        raise ValueError(f"max_chi2 must be positive, not {max_chi2}")
    survey, layout = model.survey, model.survey.layout
    errors = np.sqrt(np.diag(survey.required_covariance()))
    linear = replace(model, nonlinear="linear", baryons=None)
    linear_params = drop_removed_params(params, model, linear)
    difference = np.asarray(model(params) - linear(linear_params), float)
    kept = np.ix_(survey.kept, survey.kept)
    precision = np.zeros((layout.size, layout.size))
    precision[kept] = np.linalg.inv((survey.required_covariance() / np.outer(errors, errors))[kept])
    difference, mask = difference / errors, survey.kept.copy()
    is_angular = [isinstance(x.statistic, CorrelationFunction) for x in layout.block_observables]
    scales = np.where(is_angular, 1, -1)[layout.entry_blocks] * layout.coordinates
    order = np.lexsort([scales, layout.entry_blocks])
    while (pull := precision @ difference) @ difference >= max_chi2:
        remaining = order[mask[order]]
        candidates = remaining[np.unique(layout.entry_blocks[remaining], return_index=True)[1]]
        worst = candidates[np.argmax(pull[candidates] ** 2 / np.diag(precision)[candidates])]
        # Marginalising over one entry is a rank-one update of the inverse covariance.
        precision -= np.outer(precision[worst], precision[worst] / precision[worst, worst])
        mask[worst] = False
    return mask


def _compute_distances(survey: Survey, c: Cosmology) -> np.ndarray:
    """The distance to the mean redshift of each bin of galaxy counts, and inf for other bins."""
    samples = {"lens": survey.lenses} | {
        name: tracer.redshifts
        for name, tracer in survey.tracers.items()
        if isinstance(tracer, GalaxyTracer) and tracer.spin == 0
    }
    return np.concatenate(
        [
            np.full(count, np.inf)
            if (bins := samples.get(name)) is None
            else comoving_distance(c, bins.mean_z)
            for name, count in survey.layout.bin_counts.items()
        ]
    )


def _find_last_multipoles(statistic: TwoPointStatistic) -> np.ndarray:
    if isinstance(statistic, Bandpowers):
        return np.ceil(statistic.ell_edges[1:]) - 1
    return np.array(
        [
            np.quantile(ell, _WINDOW_FRACTION, weights=abs(x).sum(axis=0), method="inverted_cdf")
            for ell, x in statistic.iterate_weights()
        ]
    )
