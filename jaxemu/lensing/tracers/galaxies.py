"""Tracers of a sample of galaxies: their shapes and their number."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import equinox as eqx
import numpy as np
from jaxtyping import ArrayLike

from jaxemu._core.checks import checked_data
from jaxemu._core.frozen import freeze
from jaxemu._core.names import require_known
from jaxemu._core.numerics import Values
from jaxemu.lensing.redshifts import MAX_Z, RedshiftBins
from jaxemu.lensing.tracers.alignments import ALIGNMENTS, Alignments
from jaxemu.lensing.tracers.base import (
    KernelTerm,
    RadialTables,
    SampleComponent,
    Tracer,
    declare_per_bin,
    get_per_bin,
    qualify_name,
)
from jaxemu.lensing.tracers.bias import BIASES, GalaxyBias
from jaxemu.lensing.tracers.photo_z import PHOTO_Z_ERRORS, PhotoZErrors, PhotoZShift
from jaxemu.model import Params
from jaxemu.parameters import Parameter


class GalaxyTracer(Tracer):
    """A tracer whose kernels get the n(z) of its bins as `tables.distributions`.

    Args:
        redshifts: The fiducial n(z) of each bin.
        name: Of the sample, in the names of its parameters.
        photo_z: "shift", "stretch" or a `PhotoZErrors`.
    """

    redshifts: RedshiftBins
    name: str = eqx.field(static=True)
    photo_z: PhotoZErrors

    def __init__(
        self, redshifts: RedshiftBins, *, name: str, photo_z: PhotoZErrors | str = "shift"
    ) -> None:
        if not isinstance(redshifts, RedshiftBins):
            raise TypeError(
                f"redshifts must be RedshiftBins(z, n), not {type(redshifts).__name__}."
            )
        self.redshifts, self.name = redshifts, name
        self.photo_z = self._bind_component("photo_z", photo_z, PhotoZErrors, PHOTO_Z_ERRORS)
        if len(redshifts.jumps) and type(self.photo_z) is not PhotoZShift:
            raise ValueError(
                f"n(z) of the sample {name!r} has a step at z = {redshifts.jumps.z[0]:.3g}, which"
                ' only photo_z="shift" can move. Smooth its edges.'
            )

    @property
    def bin_count(self) -> int:
        """The number of bins."""
        return len(self.redshifts)

    @property
    def max_redshift(self) -> float:
        """The end of n(z) under its photo-z errors, before any shift."""
        return min(self.photo_z.get_max_redshift(self.redshifts), MAX_Z)

    def get_parameters(self) -> tuple[Parameter, ...]:
        """Return the parameters of the photo-z errors."""
        return self.photo_z.get_parameters()

    def _bind_component[T: SampleComponent](
        self, option: str, value: T | str, kind: type[T], built_ins: Mapping[str, Callable[[], T]]
    ) -> T:
        if isinstance(value, str):
            require_known([value], built_ins, f"model of {option}")
            value = built_ins[value]()
        if not isinstance(value, kind):
            raise TypeError(
                f"{option} must be one of {', '.join(built_ins)}, or an instance of a subclass of"
                f" {kind.__name__}, not {value!r}."
            )
        return value.bind(self.name, len(self.redshifts))


class WeakLensing(GalaxyTracer):
    """Shear with intrinsic alignments, times 1 + `m_1`, 1 + `m_2`, ... in each bin.

    Args:
        redshifts: The fiducial n(z) of each bin.
        name: Of the sample. With another name than "source", the calibrations are `m_NAME_1`, ...
        alignments: "nla", "tatt", "per_bin" or an `Alignments`. The amplitudes default to 0.
        photo_z: "shift", "stretch" or a `PhotoZErrors`.
    """

    alignments: Alignments
    spin: ClassVar[int] = 2

    def __init__(
        self,
        redshifts: RedshiftBins,
        *,
        name: str = "source",
        alignments: Alignments | str = "nla",
        photo_z: PhotoZErrors | str = "shift",
    ) -> None:
        super().__init__(redshifts, name=name, photo_z=photo_z)
        self.alignments = self._bind_component("alignments", alignments, Alignments, ALIGNMENTS)

    def get_parameters(self) -> tuple[Parameter, ...]:
        """Return the parameters of the alignments, the photo-z errors and the calibration."""
        name = qualify_name("m", self.name)
        calibration = Parameter(name, (-1.0, 1.0), 0.0, "m" * (name == "m"))
        return (
            *self.alignments.get_parameters(),
            *super().get_parameters(),
            *declare_per_bin(calibration, self.bin_count),
        )

    def compute_kernel_terms(self, tables: RadialTables, params: Params) -> tuple[KernelTerm, ...]:
        """Compute the lensing term and those of the alignments."""
        lensing = tables.compute_lensing_kernel(tables.compute_lensing_efficiency())
        calibration = 1 + get_per_bin(params, qualify_name("m", self.name), self.bin_count)
        terms = (
            KernelTerm(lensing, bessel_order=-1),
            *self.alignments.compute_kernel_terms(tables, params),
        )
        return tuple(term._replace(kernel=calibration * term.kernel) for term in terms)


class NumberCounts(GalaxyTracer):
    """The density contrast of galaxies.

    Args:
        redshifts: The fiducial n(z) of each bin.
        name: Of the sample. With another name than "lens", the biases are `b_NAME_1`, ...
        bias: "linear" or a `GalaxyBias`.
        rsd: Whether to include linear redshift-space distortions.
        magnification: For each bin, C in delta = b delta_m + C kappa, or None to leave it out. It
            is 5s - 2 for a flux limit.
        photo_z: "shift", "stretch" or a `PhotoZErrors`.
    """

    bias: GalaxyBias
    rsd: bool = eqx.field(static=True)
    magnification: Values | None

    def __init__(
        self,
        redshifts: RedshiftBins,
        *,
        name: str = "lens",
        bias: GalaxyBias | str = "linear",
        rsd: bool = False,
        magnification: ArrayLike | Sequence[float] | None = None,
        photo_z: PhotoZErrors | str = "shift",
    ) -> None:
        super().__init__(redshifts, name=name, photo_z=photo_z)
        self.bias, self.rsd = self._bind_component("bias", bias, GalaxyBias, BIASES), bool(rsd)
        if magnification is not None and np.shape(magnification) != (count := len(redshifts),):
            raise ValueError(f"magnification needs a finite number for each of {count} lens bins")
        self.magnification = (
            None
            if magnification is None
            else freeze(checked_data("magnification", magnification, (len(redshifts),)))
        )

    def get_parameters(self) -> tuple[Parameter, ...]:
        """Return the parameters of the photo-z errors and of the bias."""
        return *super().get_parameters(), *self.bias.get_parameters()

    def compute_kernel_terms(self, tables: RadialTables, params: Params) -> tuple[KernelTerm, ...]:
        """Compute the density terms, and those of the distortions and of magnification."""
        terms = list(self.bias.compute_kernel_terms(tables, params))
        if self.rsd:
            terms.append(KernelTerm(-tables.growth_rate * tables.distributions, bessel_order=2))
        if self.magnification is not None:
            lensing = tables.compute_lensing_kernel(tables.compute_lensing_efficiency())
            terms.append(KernelTerm(lensing * self.magnification[:, None], bessel_order=-1))
        return tuple(terms)
