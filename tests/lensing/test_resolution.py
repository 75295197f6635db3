"""Users' kernels and n(z) that the grids cannot hold are refused, and not integrated wrongly."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxemu import OutOfRangeError, lensing
from jaxemu.lensing.projection.kernels import compute_kernels
from jaxemu.lensing.projection.limber import CosmologyTables
from jaxemu.lensing.projection.projection import Projection
from jaxemu.lensing.statistics.base import build_multipole_grid
from tests.cosmologies import PLANCK
from tests.numbers import approx

Z, ELL = np.linspace(0, 2, 401), np.array([5, 20, 100])


def compute_gaussian(z, mean, width):
    return jnp.exp(-(((z - mean) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))


def compute_spectrum(first, second, params=None, **options):
    return lensing.angular_power(PLANCK, first, second, ELL, params, nonlinear="linear", **options)


class Slab(lensing.Tracer):
    width: float = 0.1
    max_redshift: float = 2.0

    def compute_kernel_terms(self, tables, params):
        n = compute_gaussian(tables.z, 0.5, self.width)
        return lensing.KernelTerm(n), lensing.KernelTerm(-tables.growth_rate * n, bessel_order=2)


def test_a_narrow_kernel_is_accurate_or_nan():
    compute = jax.jit(lambda width: compute_spectrum(*[Slab(width)] * 2, limber=False))
    counts = lensing.NumberCounts(lensing.RedshiftBins(Z, compute_gaussian(Z, 0.5, 0.02)), rsd=True)
    np.testing.assert_allclose(compute(0.02), compute_spectrum(counts, counts), rtol=3e-3)
    assert np.isnan([compute(0.005), compute(0.003)]).all()


def test_a_narrow_kernel_is_named():
    with pytest.raises(OutOfRangeError, match="Slab's squared kernel"):
        compute_spectrum(*[Slab(0.005)] * 2)


def test_a_kernel_beyond_the_fine_grid_is_refused():
    with pytest.raises(ValueError, match="Only `is_distant` allows over"):
        compute_spectrum(*[Slab(max_redshift=10.0)] * 2)
    with pytest.raises(TypeError, match="max_redshift of Slab sets the grids"):
        jax.eval_shape(lambda tracer: compute_spectrum(tracer, tracer), Slab())


def test_a_narrow_traced_table_beyond_limber_is_accurate_or_nan():
    def compute(n):
        counts = lensing.NumberCounts(lensing.RedshiftBins(Z, n), rsd=True)
        return compute_spectrum(counts, counts, limber=False)

    traced, resolved = jax.jit(compute), compute_gaussian(Z, 1.5, 0.025)
    np.testing.assert_allclose(traced(resolved), compute(resolved), rtol=3e-3)
    assert np.isnan(traced(compute_gaussian(Z, 1.5, 0.01))).all()


class Outliers(lensing.PhotoZShift):
    def compute_distributions(self, table, params):
        return (
            super().compute_distributions(table, params) + compute_gaussian(table.z, 1.6, 0.1) / 4
        )


class LargeShift(lensing.PhotoZErrors):
    def compute_distributions(self, table, params):
        return table.shift(jnp.array([[0.2]]))


def compute_moments(photo_z, params):
    """The area and the mean of n(z), which is 0 beyond z = 1 before `photo_z`."""
    bins = lensing.RedshiftBins(Z, compute_gaussian(Z, 0.5, 0.08) * (Z < 1))
    tracer = lensing.NumberCounts(bins, photo_z=photo_z)
    grids = Projection([tracer], build_multipole_grid(30, 1), None).grids
    z = grids.kernel_redshifts.nodes
    tables = CosmologyTables(z, 1 + z, None, None, 0 * grids.power_z, PLANCK)
    n = jax.jit(lambda: compute_kernels([tracer], tables, grids, params | {"b_1": 1.0}).density)()
    return np.trapezoid(n[0], z), np.trapezoid(n[0] * z, z)


def test_galaxies_that_photo_z_errors_add_are_kept_and_normalised():
    modes = lensing.PhotoZModes(Z, compute_gaussian(Z, 1.6, 0.1)[None, None])
    expected = approx((1, 0.8 * 0.5 + 0.2 * 1.6), rel=1e-3)
    assert compute_moments(Outliers(), {"dz_lens_1": 0.0}) == expected
    assert compute_moments(modes, {"u_lens_1": 0.25}) == expected


def test_a_shift_beyond_the_padding_gives_nan():
    assert np.isnan(compute_moments(LargeShift(), {})).all()
