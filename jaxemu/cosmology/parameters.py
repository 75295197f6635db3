"""The cosmological parameters, as an immutable pytree."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import wraps
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Self

import jax
import numpy as np
from jax import Array

from jaxemu._core.frozen import freeze
from jaxemu._core.names import require_known, suggestion
from jaxemu._core.numerics import Scalar, Values, namespace
from jaxemu._core.ranges import ARGUMENT_CONVERTERS, Limit, limits_of
from jaxemu.cosmology.constants import MASSIVE_NEUTRINO_N_EFF, NEUTRINO_EV_PER_OMEGA_H2
from jaxemu.cosmology.dark_energy import CPL, DarkEnergy, TwoBins, get_dark_energy_limits
from jaxemu.cosmology.gravity import ModifiedGrowth
from jaxemu.model import convert_to_params, require_scalars

PHYSICAL_RANGES = {
    "Omega_m": (0.01, 1.0),
    "Omega_b": (0.0, 1.0),
    "h": (0.2, 2.0),
    "n_s": (0.0, 2.0),
    "ln10As": (-10.0, 10.0),
    "w0": (-3.0, 0.0),
    "wa": (-3.0, 3.0),
    "m_nu": (0.0, 3.0),
    "N_eff": (round(MASSIVE_NEUTRINO_N_EFF, 4), 10.0),
    "Omega_m_growth": (0.01, 1.0),
    "w_growth": (-3.0, 0.0),
}
"""Where the background and the growth ODE are valid. The emulated spectrum's range is narrower."""

PLUG_INS = ("dark_energy", "power", "growth")
"""The fields of `Cosmology` that hold objects."""

_NOT_A_DICT = "A Cosmology is not a dict of parameters. Call its as_dict()."
_NOT_A_COSMOLOGY = "A dict of parameters is not a Cosmology. Call cosmology.from_params(params)."


class PowerSpectrum(Protocol):
    """A source of linear spectra: the pretrained emulator, a table, or any pytree like them."""

    def log_power(self, c: Cosmology, log_k: Values, z: Values, cold: bool) -> Array:
        """ln P / (Mpc/h)^3 with shape (z, k), of CDM + baryons if `cold`, before any split."""

    def limits(self, c: Cosmology, z: Scalar | Values) -> list[Limit]:
        """What the cosmology and the redshifts must satisfy."""


@dataclass(frozen=True)
class Cosmology:
    """A flat cosmology with one massive neutrino species.

    It is a pytree: `jax.grad` returns a `Cosmology` of derivatives. If some parameters are arrays,
    the others are broadcast to match, ready for `jax.vmap`. Ranges are checked where it is used.

    Raises:
        TypeError: A parameter is missing or unknown.
    """

    Omega_m: Scalar
    """Matter density today, massive neutrinos included."""
    Omega_b: Scalar
    """Baryon density today."""
    h: Scalar
    """H0 in units of 100 km/s/Mpc."""
    n_s: Scalar
    """Spectral index of the primordial spectrum."""
    ln10As: Scalar
    """ln(1e10 A_s) at k = 0.05 / Mpc."""
    w0: Scalar = -1.0
    """Dark energy's equation of state today."""
    wa: Scalar = 0.0
    """Its evolution: w(a) = w0 + wa (1 - a)."""
    m_nu: Scalar = 0.06
    """Mass of the one massive neutrino in eV."""
    N_eff: Scalar = 3.044
    """Effective number of neutrino species, the massive one included."""
    Omega_m_growth: Scalar | None = None
    """Matter density that drives growth; None follows `Omega_m`."""
    w_growth: Scalar | None = None
    """w0 that drives growth; None follows the background."""
    dark_energy: DarkEnergy | None = None
    """Another w(a), in place of `w0` and `wa`."""
    power: PowerSpectrum | None = None
    """Another linear spectrum, such as a `TabulatedPower`, in place of the pretrained emulator."""
    growth: ModifiedGrowth | None = None
    """A mu(a) in the growth equation. It rescales the linear spectrum, at fixed `ln10As`."""

    def __post_init__(self) -> None:
        if all(type(v) is float or v is None for v in _get_fields(self)):
            return
        given = {name: convert_to_float(value) for name, value in self.as_dict().items()}
        if any(np.ndim(value) for value in given.values()):
            arrays = namespace(*given.values()).broadcast_arrays(*given.values())
            given = dict(zip(given, arrays, strict=True))
        vars(self).update(given)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(freeze(state))

    if not TYPE_CHECKING:  # A type checker should still reject these uses.

        def _refuse_dict_access(self, *args: Any) -> NoReturn:
            raise TypeError(_NOT_A_DICT)

        __iter__ = __getitem__ = __or__ = __ror__ = _refuse_dict_access

        def __getattr__(self, name: str) -> NoReturn:
            hint = f". {_NOT_A_DICT}" if hasattr(dict, name) else ""
            raise AttributeError(f"'Cosmology' object has no attribute {name!r}{hint}")

    @classmethod
    def from_physical(
        cls, *, omega_b: Scalar, omega_cdm: Scalar, h: Scalar, m_nu: Scalar = 0.06, **others: Any
    ) -> Self:
        """Build from the physical densities omega = Omega h^2.

        Args:
            omega_b: Omega_b h^2.
            omega_cdm: Omega_cdm h^2.
            h: H0 in units of 100 km/s/Mpc.
            m_nu: The neutrino mass in eV, whose density is added to `Omega_m`.
            **others: The other fields.
        """
        omega_b, omega_cdm, h, m_nu = map(convert_to_float, (omega_b, omega_cdm, h, m_nu))
        omega_m = omega_b + omega_cdm + m_nu / NEUTRINO_EV_PER_OMEGA_H2
        return cls(Omega_m=omega_m / h**2, Omega_b=omega_b / h**2, h=h, m_nu=m_nu, **others)

    @classmethod
    def from_sigma8(cls, *, sigma8: Scalar, **others: Any) -> Cosmology:
        """Build with the `ln10As` that gives this linear, total-matter `sigma8`.

        Args:
            sigma8: Its value with any split, `dark_energy` or `growth`.
            **others: Named as in `Cosmology` or as in `from_physical`.

        Raises:
            ValueError: A name is unknown or missing, or `power` is a `TabulatedPower`.
        """
        from jaxemu.cosmology.named import from_params  # The spectrum depends on this class.

        plug_ins = {name: others.pop(name, None) for name in PLUG_INS}
        return from_params({"sigma8": sigma8, **others}, **plug_ins)

    def replace(self, **changes: Any) -> Self:
        """A copy with some parameters changed."""
        require_known(changes, _FIELDS, "cosmological parameter")
        return dataclasses.replace(self, **changes)

    def as_dict(self) -> dict[str, Scalar]:
        """The numerical parameters that are set, as a model takes them."""
        return {name: v for name in PHYSICAL_RANGES if (v := getattr(self, name)) is not None}

    @property
    def Omega_nu(self) -> Scalar:
        """Density of the massive neutrino today."""
        return self.m_nu / NEUTRINO_EV_PER_OMEGA_H2 / self.h**2

    @property
    def Omega_cb(self) -> Scalar:
        """Density of CDM + baryons today."""
        return self.Omega_m - self.Omega_nu

    @property
    def Omega_cdm(self) -> Scalar:
        """Density of CDM today."""
        return self.Omega_cb - self.Omega_b

    @property
    def equation_of_state(self) -> DarkEnergy:
        """The dark energy of the background."""
        return CPL(self.w0, self.wa) if self.dark_energy is None else self.dark_energy

    @property
    def is_split(self) -> bool:
        """Whether growth has parameters of its own."""
        return self.Omega_m_growth is not None or self.w_growth is not None

    def as_cpl(self) -> Self:
        """This cosmology with a plugged-in w(a) replaced by the line through a = 1 and 1/2."""
        if self.dark_energy is None:
            return self
        today, earlier = (self.dark_energy.w(jax.numpy.asarray(a)) for a in (1.0, 0.5))
        return self.replace(w0=today, wa=2 * (earlier - today), dark_energy=None)

    def growth_side(self) -> Self:
        """The unsplit cosmology that has the growth parameters in place of `Omega_m` and `w0`."""
        side = self
        if self.w_growth is not None:
            side = side.as_cpl().replace(w0=self.w_growth, w_growth=None)
        if self.Omega_m_growth is not None:
            side = side.replace(Omega_m=self.Omega_m_growth, Omega_m_growth=None)
        return side

    def limits(self) -> list[Limit]:
        """What any calculation requires of the parameters."""
        require_scalars(self.as_dict())
        context = "of a physical cosmology."
        return [
            *limits_of(PHYSICAL_RANGES, self.as_dict(), context),
            Limit("Omega_cdm = Omega_m - Omega_b - Omega_nu", self.Omega_cdm, 0, 1, context),
            *get_dark_energy_limits(self.dark_energy),
        ]


def convert_to_float(value: Any) -> Any:
    """Floats, so that 0 and 0.0 share compiled code and both can be differentiated."""
    if isinstance(value, Array):
        return value if value.dtype.kind == "f" else value.astype(float)
    return freeze(np.asarray(value, float)) if np.ndim(value) else float(value)


def refuse_plug_ins(c: Cosmology, names: Iterable[str], subject: str, advice: str) -> None:
    """Raise a `ValueError` if `c` has one of the plug-ins `names`, which `subject` would ignore."""
    for name in names:
        if (plug_in := getattr(c, name)) is not None:
            raise ValueError(
                f"{subject} cannot follow the cosmology's `{name}`, a {type(plug_in).__name__}."
                f" {advice}"
            )


def require_cosmology[T](c: T) -> T:
    """Return `c`, or raise a `TypeError` that says how to convert it if it is a dict."""
    if isinstance(c, Mapping):
        raise TypeError(_NOT_A_COSMOLOGY)
    return c


@convert_to_params.register(Cosmology)
def _convert_cosmology(c: Cosmology) -> dict[str, Any]:
    params: dict[str, Any] = c.as_dict()
    dark_energy = c.dark_energy
    is_standard = c.power is None and c.growth is None
    if not is_standard or not isinstance(dark_energy, CPL | TwoBins | None):
        raise TypeError(
            "Named parameters cannot express this Cosmology's `power`, `growth` or `dark_energy`."
            " Give the model a CosmologyModifier, or for a two-point model, call"
            " model.from_cosmology(c)."
        )
    if dark_energy is None:
        return params
    return {n: x for n, x in params.items() if n != "wa"} | dark_energy._asdict()


def _add_name_hints(initialize: Callable[..., None]) -> Callable[..., None]:
    """Replace Python's suggestion for an unknown keyword, which offers `w0` for `H0`."""

    @wraps(initialize)
    def initialize_with_hints(self: Cosmology, *args: Any, **fields: Any) -> None:
        try:
            initialize(self, *args, **fields)
        except TypeError:
            if args and isinstance(args[0], Mapping):
                raise TypeError(_NOT_A_COSMOLOGY) from None
            for name in (name for name in fields if name not in _FIELDS):
                raise TypeError(
                    f"Cosmology has no parameter {name!r}. {suggestion(name, _FIELDS)}"
                    " cosmology.from_params also takes omega_b, omega_cdm, sigma8, S8 and A_s_1e9."
                ) from None
            raise

    return initialize_with_hints


def _unflatten(_: None, children: Any) -> Cosmology:
    cosmology = object.__new__(Cosmology)  # JAX also passes placeholders, so skip __init__.
    vars(cosmology).update(zip(_FIELDS, children, strict=True))
    return cosmology


_FIELDS = tuple(field.name for field in dataclasses.fields(Cosmology))
Cosmology.__init__ = _add_name_hints(Cosmology.__init__)  # ty: ignore[invalid-assignment]
ARGUMENT_CONVERTERS[Cosmology] = require_cosmology
_KEYS = tuple(map(jax.tree_util.GetAttrKey, _FIELDS))
_get_fields = attrgetter(*_FIELDS)
jax.tree_util.register_pytree_with_keys(
    Cosmology,
    lambda c: (tuple(zip(_KEYS, _get_fields(c), strict=True)), None),
    _unflatten,
    lambda c: (_get_fields(c), None),
)
