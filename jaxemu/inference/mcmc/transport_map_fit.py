"""Fitting a `TransportMap` to draws, and sharpening it with their gradients."""

from contextlib import suppress

import numpy as np

from jaxemu.inference.mcmc.conditioning import choose_conditioners
from jaxemu.inference.mcmc.regression import log_width_slopes, ridge, second_moments
from jaxemu.inference.mcmc.transport_map import TransportMap, factors, monomials, pull_back_rows
from jaxemu.inference.target import LaplaceApproximation

_SOFTNESS = 0.4  # Of the soft clip, in units of a parameter's std given its conditioners.
_MAX_CURVATURE = 4.0


def fit_transport_map(draws: np.ndarray, bounds: np.ndarray) -> TransportMap:
    """The likeliest for rows of `draws` within `bounds` of shape (2, coordinates)."""

    def log_volume(transport_map: TransportMap) -> float:
        rotated, conditioners = transport_map.invert_outer_layers(draws)
        log_slopes = (
            transport_map.bijector.forward(rotated @ transport_map.axes)[1]
            + conditioners @ transport_map.stretch.T
        )
        return transport_map.log_volume + log_slopes.mean(axis=0).sum()

    return min(_fit_candidates(draws, bounds), key=log_volume)


def fit_transport_map_to_gradients(
    draws: np.ndarray, gradients: np.ndarray, bounds: np.ndarray
) -> TransportMap | None:
    """The one that leaves the log-density's `gradients` at the `draws` nearest a unit normal's.

    None if the fit overflows or is singular, as it can be for draws from the neck of a funnel.
    """
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        fits = [
            _refine_with_gradients(transport_map, draws, gradients)
            for transport_map in _fit_candidates(draws, bounds)
        ]
        if finite_fits := [fit for fit in fits if np.isfinite(fit[1])]:
            return min(finite_fits, key=lambda fit: fit[1])[0]
    return None


def _fit_candidates(draws: np.ndarray, bounds: np.ndarray) -> list[TransportMap]:
    plain = TransportMap.linear(
        LaplaceApproximation(draws.mean(axis=0), np.diag(draws.std(axis=0))), bounds
    )
    transport_maps = []
    for design in (_align_with_parameters, _align_with_principal_axes):
        transport_map = design(plain, (draws - plain.centre) / plain.widths)
        rotated, conditioners = transport_map.invert_outer_layers(draws)
        transport_map = transport_map._replace(
            shift=_fit_shift(transport_map, conditioners, rotated)
        )
        transport_map = transport_map._replace(
            stretch=_fit_stretch(transport_map, conditioners, transport_map.residuals(draws))
        )
        if transport_map.stretch.any():
            transport_map = transport_map._replace(
                shift=_fit_shift(transport_map, conditioners, rotated)
            )
        transport_maps.append(
            transport_map._replace(
                scale=np.linalg.cholesky(second_moments(transport_map.residuals(draws)))
            )
        )
    return transport_maps


def _align_with_parameters(plain: TransportMap, x: np.ndarray) -> TransportMap:
    """Parents are parameters and the clip is sharp, which preserves linear degeneracies."""
    conditioners = [*choose_conditioners(x, plain.bijector, plain.conditioner_count)]
    order = [*conditioners, *(i for i in range(x.shape[1]) if i not in conditioners)]
    transport_map = plain._replace(axes=plain.axes[order])
    errors = (
        x[:, order]
        - monomials(x[:, conditioners])
        @ _fit_shift(transport_map, x[:, conditioners], x[:, order]).T
    )
    left = errors.std(axis=0) @ transport_map.axes
    bijector = plain.bijector._replace(softness=_SOFTNESS * left)
    return transport_map._replace(bijector=bijector, conditioner_bijector=bijector.of(conditioners))


def _align_with_principal_axes(plain: TransportMap, x: np.ndarray) -> TransportMap:
    """The clip is as soft as a logit: for a thin ridge that ends on several parameters' bounds."""
    bijector = plain.bijector._replace(softness=np.full(x.shape[1], 3.0))
    t = bijector.inverse(x)
    axes = np.linalg.eigh(second_moments(t - t.mean(axis=0)))[1].T[::-1]
    return plain._replace(bijector=bijector, axes=axes)


def _refine_with_gradients(
    transport_map: TransportMap, draws: np.ndarray, gradients: np.ndarray
) -> tuple[TransportMap, float]:
    """With the noise of a short chain taken out, and its Fisher divergence from a unit normal.

    For a Gaussian, a Newton step from any draw lands on the centre, and the geometric mean of the
    draws' covariance and the inverse of the gradients' is exact.
    """
    (rotated, conditioners), layers = (
        transport_map.invert_outer_layers(draws),
        _get_layers(transport_map),
    )
    unscaled = transport_map._replace(scale=np.eye(len(layers)))
    residuals, widths = (
        transport_map.residuals(draws),
        np.exp(conditioners @ transport_map.stretch.T),
    )
    slopes = pull_back_rows(unscaled, residuals, gradients)[1].astype(float)
    for _ in range(2):
        # Only slopes within a layer average to zero at fixed conditioners.
        steps = np.linalg.solve(second_moments(slopes) * (layers[:, None] == layers), slopes.T).T
        unscaled = unscaled._replace(
            shift=_fit_shift(transport_map, conditioners, rotated + widths * steps)
        )
        residuals = unscaled.residuals(draws)
        slopes = pull_back_rows(unscaled, residuals, gradients)[1].astype(float)
    root = np.linalg.cholesky(second_moments(residuals))
    curvatures, directions = np.linalg.eigh(root.T @ second_moments(slopes) @ root)
    # Rare steep spots may not shrink a direction without limit, or NUTS would crawl along it.
    scale = root @ directions / np.minimum(curvatures, _MAX_CURVATURE) ** 0.25
    error = np.linalg.solve(scale, residuals.T).T + slopes @ scale
    return unscaled._replace(scale=scale), float(np.mean(error**2))


def _get_layers(transport_map: TransportMap) -> np.ndarray:
    """The number of conditioners on which each axis depends."""
    return np.minimum(np.arange(len(transport_map.axes)), transport_map.conditioner_count)


def _fit_stretch(
    transport_map: TransportMap, conditioners: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    """The `stretch` that best gives the width of each column of `errors`."""
    stretch = np.zeros_like(transport_map.stretch)
    for layer in range(1, transport_map.conditioner_count + 1):
        own = _get_layers(transport_map) == layer
        stretch[own, :layer] = log_width_slopes(conditioners[:, :layer], errors[:, own])
    return stretch


def _fit_shift(
    transport_map: TransportMap, conditioners: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The `shift` that best gives each column of `targets` from the conditioners before it."""
    shift, features, layers = (
        np.zeros_like(transport_map.shift),
        monomials(conditioners),
        _get_layers(transport_map),
    )
    # Axes with the same conditioners and the same weights are fitted together.
    kinds, groups = np.unique(
        np.column_stack([layers, transport_map.stretch]), axis=0, return_inverse=True
    )
    for group, (layer, *stretch) in enumerate(kinds):
        own, weights = groups == group, np.exp(-conditioners @ stretch)[:, None]
        is_product = np.count_nonzero(factors(int(layer)), axis=1) > 1
        design = weights * features[:, : len(is_product)]
        shift[own, : len(is_product)] = ridge(design, weights * targets[:, own], is_product)
    return shift
