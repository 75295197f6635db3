"""jaxemu's mass functions inside CCL."""

import weakref
from functools import cache
from typing import Any

import numpy as np
from scipy import constants as si
from scipy.special import zeta

from jaxemu._core.extras import optional_import
from jaxemu._core.frozen import cache_frozen
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology import constants
from jaxemu.cosmology.background import hubble_ratio
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.tabulated import TabulatedPower
from jaxemu.halos.mass_functions.base import MassFunction
from jaxemu.halos.mass_functions.registry import mass_function
from jaxemu.halos.overdensity import MassDefinition

_LOG_K_GRID = SplineGrid(np.log(1e-4), np.log(1e3), 640)
_K = np.exp(_LOG_K_GRID.nodes)  # In h/Mpc.
_TIME_NODE_COUNT = 48
_MAX_HUBBLE_MISMATCH = 2e-3


def ccl_mass_function(hmf: MassFunction | None = None) -> Any:
    """Wrap a mass function as a `pyccl.halos.MassFunc`.

    sigma(M) comes from the linear spectrum of the CCL cosmology, so it follows all settings that
    change that spectrum, over all of CCL's scale factors.

    Args:
        hmf: A result of `halos.mass_function`. The default is "aemulus".

    Returns:
        A callable of (cosmo, M in Msun, a) that gives dn/dlog10(M) in 1/Mpc^3. It raises
        `ValueError` for curvature, modified gravity, or an H(z) that is not that of w0 and wa.
    """
    return _create_adapter_class()(hmf or mass_function())


def cosmology_from_ccl(cosmo: Any) -> Cosmology:
    """The `Cosmology` with the parameters and the linear spectrum of a `pyccl.Cosmology`."""
    for name in ("Omega_k", "mu_0", "sigma_0"):
        if abs(cosmo[name]) > 1e-8:
            raise ValueError(
                f"The CCL cosmology has {name} = {cosmo[name]:g}, but jaxemu's mass functions need"
                f" a flat universe with general relativity ({name} = 0)."
            )
    h = cosmo["h"]
    standard_temperature = constants.T_CMB * constants.MASSIVE_NEUTRINO_TEMPERATURE
    number_ratio = (cosmo["T_CMB"] * cosmo["T_ncdm"] / standard_temperature) ** 3
    return Cosmology.from_physical(
        omega_b=cosmo["Omega_b"] * h**2,
        omega_cdm=cosmo["Omega_c"] * h**2,
        m_nu=float(np.sum(cosmo["m_nu"])) * number_ratio,  # It has the same density today.
        N_eff=cosmo["Neff"],
        ln10As=0.0,  # Unused: the table sets the amplitude.
        power=_tabulate_power(cosmo),
        **{name: cosmo[name] for name in ("h", "n_s", "w0", "wa")},
    )


def _tabulate_power(cosmo: Any) -> TabulatedPower:
    """Sample CCL's linear spectrum at the spline nodes, so that the k prefilter is reused."""
    time_grid = SplineGrid(0.0, -float(np.log(cosmo.get_pk_spline_a().min())), _TIME_NODE_COUNT)
    h, a = cosmo["h"], np.exp(-time_grid.nodes)
    power = h**3 * cosmo.linear_matter_power(h * _K, a)
    if not (np.isfinite(power) & (power > 0)).all():
        raise ValueError(
            "The CCL cosmology's linear spectrum must be positive and finite for"
            f" {_K[0]:g} <= k <= {_K[-1]:g} h/Mpc and a >= {a[-1]:g}."
        )
    log_power = np.log([power / _compute_total_to_cb_ratio(cosmo, a[:, None]) ** 2, power])
    coefficients = time_grid.prefilter @ log_power @ _LOG_K_GRID.prefilter.T
    return TabulatedPower(coefficients, _LOG_K_GRID, time_grid)


def _compute_total_to_cb_ratio(cosmo: Any, a: np.ndarray) -> np.ndarray:
    """delta_total / delta_cb at `_K` for `a` of shape (a, 1). CCL has only the total spectrum."""
    masses = np.asarray(cosmo["m_nu"], float)[:, None, None]
    speed = cosmo["T_CMB"] * cosmo["T_ncdm"] * si.k / si.e / masses  # T / m today, in units of c.
    length = 2 * speed * constants.HUBBLE_DISTANCE / np.sqrt(cosmo["Omega_m"] * a)
    responses = np.interp(np.log(_K * length), *_tabulate_neutrino_response())
    fractions = cosmo["Omega_nu_mass"] / cosmo["Omega_m"] * masses / masses.sum()
    return 1 - np.sum(fractions * (1 - responses), axis=0)


@cache_frozen()
def _tabulate_neutrino_response() -> tuple[np.ndarray, np.ndarray]:
    """ln(x) and delta_nu / delta_cb, where x is k times the free-streaming length.

    The linear Vlasov equation in matter domination gives 6 times the integral of
    t (1 + t)^-4 F(x t) dt. F is the Fourier transform of the Fermi-Dirac distribution.
    """
    x, t, n = np.geomspace(1e-3, 1e3, 100), np.geomspace(1e-5, 1e4, 200), np.arange(1, 41)
    terms = (-1) ** (n + 1) * n / (n**2 + np.outer(x, t)[..., None] ** 2) ** 2
    transform = 4 / (3 * zeta(3)) * terms.sum(axis=-1)
    return np.log(x), 6 * np.trapezoid(t**2 / (1 + t) ** 4 * transform, np.log(t))


def _check_background(cosmo: Any, c: Cosmology, a: float) -> None:
    """Require that CCL's H(z) is that of `c`, up to the redshift of `a` clipped to [0.5, 9]."""
    scale_factors = np.linspace(np.clip(a, 0.1, 2 / 3), 1, 8)
    z = 1 / scale_factors - 1
    mismatch = np.abs(cosmo.h_over_h0(scale_factors) / np.asarray(hubble_ratio(c, z)) - 1)
    if mismatch.max() > _MAX_HUBBLE_MISMATCH:
        raise ValueError(
            f"The CCL cosmology's H(z) differs by {mismatch.max():.2%} at z ="
            f" {z[mismatch.argmax()]:.3g} from that of its densities, w0 and wa; the limit is"
            f" {_MAX_HUBBLE_MISMATCH:.1%}. Check its `background`, `Omega_g` and `T_CMB`."
        )


@cache
def _create_adapter_class() -> type:
    halos: Any = optional_import("pyccl", "ccl").halos

    class MassFuncJaxemu(halos.MassFunc):
        name = "jaxemu"
        __repr_attrs__ = __eq_attrs__ = ("mass_def", "identity")
        _mass_def_strict_always = True

        def __init__(self, hmf: MassFunction) -> None:
            self.hmf, self.identity = hmf, (hmf.name, hash(hmf))
            self._last_conversion: tuple[weakref.ref, Cosmology] | None = None
            overdensity, is_critical = MassDefinition.from_name(hmf.mass_definition)
            overdensity = int(overdensity) if overdensity.is_integer() else overdensity
            reference_density = "critical" if is_critical else "matter"
            super().__init__(mass_def=halos.MassDef(overdensity, reference_density))

        def __reduce__(self) -> tuple[Any, ...]:
            return ccl_mass_function, (self.hmf,)  # pickle cannot import a local class.

        def _check_mass_def_strict(self, mass_def: Any) -> bool:
            return mass_def.name != self.hmf.mass_definition

        def __call__(self, cosmo: Any, M: Any, a: float) -> Any:
            conversion = self._last_conversion
            if conversion is None or conversion[0]() is not cosmo:
                conversion = self._last_conversion = weakref.ref(cosmo), cosmology_from_ccl(cosmo)
            c = conversion[1]
            _check_background(cosmo, c, float(np.min(a)))
            h = cosmo["h"]
            log_density = self.hmf.log_dndlnM(c, h * np.asarray(M, float), 1 / a - 1)
            return np.log(10) * h**3 * np.exp(np.asarray(log_density, float))

    return MassFuncJaxemu
