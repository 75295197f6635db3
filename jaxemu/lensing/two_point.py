"""A survey's data vector from cosmological and nuisance parameters."""

from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Float

from jaxemu._core.names import require_known
from jaxemu._core.numerics import Scalar, Values, as_float
from jaxemu._core.ranges import Limit, Ranges, jit_with_range_checks, limits_of
from jaxemu._core.tracing import holds_tracers
from jaxemu.cosmology import named
from jaxemu.cosmology.modifier import CosmologyModifier
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.baryons import Baryons
from jaxemu.cosmology.power.nonlinear import NonlinearPower, resolve_nonlinear
from jaxemu.lensing.feedback import PowerRatio
from jaxemu.lensing.fiducial import get_given_values
from jaxemu.lensing.projection.grids import LimberGrids
from jaxemu.lensing.projection.limber import CosmologyTables
from jaxemu.lensing.projection.projection import CONVENTIONS, Projection
from jaxemu.lensing.statistics.base import build_multipole_grid, compute_shear_factor
from jaxemu.lensing.survey import Survey
from jaxemu.lensing.tracers.alignments import NLA, Alignments, PerBinAlignments
from jaxemu.lensing.tracers.base import Tracer
from jaxemu.lensing.tracers.bias import GalaxyBias, LinearBias
from jaxemu.lensing.tracers.galaxies import NumberCounts, WeakLensing
from jaxemu.lensing.tracers.photo_z import PhotoZErrors
from jaxemu.lensing.vector_map import VectorMap
from jaxemu.model import Model, Params, convert_to_params
from jaxemu.parameters import Parameter, merge_parameters

ConventionName = Literal["textbook", "cosmolike"]


def _get_spectra_limits(model: TwoPointModel, params: Params, ell: ArrayLike) -> list[Limit]:
    highest = float(np.floor(np.exp(model.grids.multipoles.stop) - 0.5))
    context = "of this model's spectra, which its smallest angle sets."
    return [*model.limits(params), Limit("ell", ell, 2, highest, context)]


def _get_cosmology_limits(
    model: TwoPointModel, c: Cosmology, nuisance: Params | None
) -> list[Limit]:
    params = model.complete_nuisance(nuisance)
    return limits_of(model.ranges, params, "of TwoPointModel.") + model.cosmology_limits(c, params)


def drop_removed_params(params: Params, model: Model, reduced: Model) -> Params:
    """Drop the parameters that `model` takes and `reduced` does not. Unknown names are kept."""
    removed = model.ranges.keys() - reduced.ranges.keys()
    return {name: x for name, x in convert_to_params(params).items() if name not in removed}


def _inherit_pivot(tracer: Tracer, pivot_z: float) -> Tracer:
    if not isinstance(tracer, WeakLensing) or not isinstance(tracer.alignments, NLA):
        return tracer
    result = copy(tracer)
    vars(result)["alignments"] = tracer.alignments.inherit_pivot(pivot_z)
    return result


@dataclass(frozen=True, eq=False)
class TwoPointModel(Model):
    """The observables of a survey, in the order of its layout. Scale cuts do not change them.

    Its parameters are the cosmological ones and those that its components declare.
    """

    survey: Survey
    _: KW_ONLY
    nonlinear: NonlinearPower | str = "ee2"
    """A name that `nonlinear_power` takes, or a `NonlinearPower`."""
    limber: bool = False
    """Whether clustering too takes Limber's approximation. Lensing terms always do."""
    rsd: bool | None = None
    """Whether the lenses have redshift-space distortions. By default they do unless `limber`."""
    alignments: Alignments | str = "nla"
    """"nla", "tatt", "per_bin" or an `Alignments`."""
    bias: GalaxyBias | str = "linear"
    """Of the lenses: "linear" or a `GalaxyBias`."""
    source_photo_z: PhotoZErrors | str = "shift"
    """"shift", "stretch" or a `PhotoZErrors`."""
    lens_photo_z: PhotoZErrors | str = "shift"
    magnification: Sequence[float] | None = None
    """For each lens bin, C in delta = b delta_m + C kappa. It is 5s - 2 for a flux limit."""
    convention: ConventionName = "textbook"
    """With "cosmolike", repeats that code's extra factor (l - 1)(l + 2) / (l (l + 1)) on shear,
    its horizon-scale growth factor in the alignments, and its errors in clustering beyond Limber,
    where w jumps as the parameters change."""
    probes: Sequence[str] | None = None
    """Some of the survey's probes; `survey` is then cut down to them."""
    baryons: Baryons | PowerRatio | str | None = None
    """Multiplies P(k, z): a `Baryons`, or a simulation's ratio as a table or by name."""
    power_ratio: Baryons | PowerRatio | None = None
    """Multiplies P(k, z) too, for effects such as `anisotropic_stress`."""
    cosmology: CosmologyModifier | None = None
    """A user's dark energy, growth or spectrum, with its own parameters."""
    accuracy: float = 1.0
    """Multiplies the density of every grid."""

    def __post_init__(self) -> None:
        require_known([self.convention], CONVENTIONS, "convention")
        if not 0.5 <= self.accuracy <= 4:
            raise ValueError(f"accuracy = {self.accuracy} must be from 0.5 to 4")
        if self.probes is not None:
            vars(self).update(survey=self.survey.replace(probes=self.probes), probes=None)
        if self.magnification is not None and self.survey.lenses is None:
            raise ValueError("magnification needs a survey that has lens bins")
        if isinstance(self.baryons, str):
            vars(self)["baryons"] = PowerRatio.from_simulation(self.baryons)
        if self.magnification is not None and not holds_tracers(self.magnification):
            vars(self)["magnification"] = tuple(map(float, self.magnification))
        _ = self._parameters  # Raises if a component is invalid, or the declarations conflict.

    @property
    def tracers(self) -> dict[str, Tracer]:
        """The tracers "source" and "lens" and the survey's others, for `angular_power`."""
        names = [name for name, count in self.survey.layout.bin_counts.items() if count]
        return dict(zip(names, self._projection.tracers, strict=True))

    @property
    def grids(self) -> LimberGrids:
        """The grids of the Limber integral."""
        return self._projection.grids

    @property
    def transforms(self) -> dict[str, np.ndarray]:
        """For each probe, the matrix from the E mode at the multipole nodes to its points."""
        return self._vector_map.get_transforms()

    @cached_property
    def log_ratio(self) -> Values | float:
        """What the tables among `baryons` and `power_ratio` add to ln P on the grids."""
        tables = [x for x in self._projection.ratios if isinstance(x, PowerRatio)]
        z = self.grids.power_z
        return sum(self.grids.log_k.project(partial(x.log_ratio, z=z)) for x in tables)

    @cached_property
    def ranges(self) -> Ranges:
        """The cosmological and the nuisance parameters."""
        cosmological = {**named.RANGES, **self._projection.nonlinear.get_cosmology_ranges()}
        return cosmological | {name: x.bounds for name, x in self._parameters.items()}

    @cached_property
    def defaults(self) -> dict[str, float]:
        """The fiducial values given to the survey, and the components' defaults of the rest."""
        declared = {n: x.default for n, x in self._parameters.items() if x.default is not None}
        given = dict(get_given_values(self.survey.fiducial))
        if "A_IA" in given:
            given = dict.fromkeys(self._get_per_bin_amplitude_names(), given["A_IA"]) | given
        return declared | {name: x for name, x in given.items() if name in self._parameters}

    @property
    def required_names(self) -> list[str]:
        """The components' parameters that have no default."""
        optional = {*self.defaults, *self._baryon_names}
        return [name for name in self._parameters if name not in optional]

    @property
    def labels(self) -> dict[str, str]:
        """The LaTeX labels that the components declare."""
        return {name: x.label for name, x in self._parameters.items() if x.label}

    @property
    def scaling_names(self) -> list[str]:
        """The parameters that only rescale their bin's entries."""
        lenses = self.tracers.get("lens")
        is_proportional = (
            isinstance(lenses, NumberCounts)
            and type(lenses.bias) is LinearBias
            and not lenses.rsd
            and lenses.magnification is None
        )
        return self.survey.names("m") + self.survey.names("b") * is_proportional

    def joint_limits(self, params: Params) -> list[Limit]:
        """Return the ranges of the spectra."""
        return self._projection.get_limits(named.cosmology_of(params, self.cosmology), params)

    def cosmology_limits(self, c: Cosmology, nuisance: Params | None = None) -> list[Limit]:
        """Return what the spectra require of a cosmology, over the survey's redshifts."""
        params = {**self.defaults, **(nuisance or {})}
        return self._projection.get_limits(self._modify_cosmology(c, params), params)

    def derived(self, params: Params) -> dict[str, Array]:
        """Compute Omega_m, sigma8 and S8."""
        return named.derived(named.cosmology_of(params, self.cosmology))

    def predict(self, params: Params) -> Float[Array, " entry"]:
        """Compute the data vector from `complete` parameters."""
        c = named.cosmology_of(params, self.cosmology)
        return self._project(self._projection.tabulate_cosmology(c, params), params)

    @jit_with_range_checks(_get_cosmology_limits)
    def from_cosmology(
        self, c: Cosmology, nuisance: Params | None = None
    ) -> Float[Array, " entry"]:
        """Compute the data vector for a `Cosmology`.

        Args:
            c: It may carry its own w(a) or spectrum.
            nuisance: The parameters of the components. Those left out take their defaults.

        Raises:
            OutOfRangeError: A concrete value is out of range. Traced values give NaN.
        """
        params = self.complete_nuisance(nuisance)
        tables = self._projection.tabulate_cosmology(self._modify_cosmology(c, params), params)
        return self._project(tables, params)

    @jit_with_range_checks(_get_spectra_limits)
    def spectra(self, params: Params, ell: ArrayLike) -> dict[str, Array]:
        """Compute the E-mode spectra of the sources and the lenses.

        Args:
            params: Scalar parameters.
            ell: Multipoles from 2 up to the highest that the survey's statistics use.

        Returns:
            "shear", "galaxy_shear" and "galaxy", each of shape `(bin, bin) + ell.shape`. They hold
            alignments, bias and calibration, but no noise or baryon components.

        Raises:
            OutOfRangeError: A concrete value is out of range. Traced values give NaN.
        """
        params, ell, layout = self.complete(params), as_float(ell), self.survey.layout
        n, count = layout.n_source, layout.n_source + layout.n_lens
        c = named.cosmology_of(params, self.cosmology)
        tables = self._projection.tabulate_cosmology(c, params)
        pairs = np.indices((count, count)).reshape(2, -1).T
        nodes = self._projection.compute_spectra(tables, params, pairs).compute_E()
        table = self.grids.multipoles.interpolate(
            nodes.reshape(count, count, -1), jnp.log(ell + 0.5)
        )
        factor = compute_shear_factor(ell)
        return {
            "shear": factor**2 * table[:n, :n],
            "galaxy_shear": factor * table[n:, :n],
            "galaxy": table[n:, n:],
        }

    def complete_nuisance(self, nuisance: Params | None) -> dict[str, Scalar]:
        """Apply `complete` to parameters that come beside a `Cosmology`."""
        require_known(nuisance or {}, self._parameters, "nuisance parameter")
        return self.complete(nuisance or {})

    def template(self, name: str) -> Values | None:
        """Return the baryon component that `name` multiplies."""
        names = self._baryon_names
        return self.survey.baryon_basis[names.index(name)] if name in names else None

    def with_baryons(self, vector: Array, params: Params) -> Array:
        """Add to `vector` the baryon components whose amplitudes are in `params`."""
        for name in self._baryon_names:
            if name in params:
                vector += params[name] * as_float(self.template(name))
        return vector

    def _project(self, tables: CosmologyTables, params: Params) -> Array:
        spectra = self._projection.compute_spectra(tables, params, self._vector_map.pairs)
        return self.with_baryons(self._vector_map.apply(spectra), params)

    def _modify_cosmology(self, c: Cosmology, params: Params) -> Cosmology:
        return c if self.cosmology is None else self.cosmology.apply(c, params)

    def _get_per_bin_amplitude_names(self) -> list[str]:
        return [
            f"{tracer.alignments.amplitude_name}_{index + 1}"
            for tracer in self._projection.tracers
            if isinstance(tracer, WeakLensing) and isinstance(tracer.alignments, PerBinAlignments)
            for index in range(tracer.bin_count)
        ]

    def _create_tracers(self) -> dict[str, Tracer]:
        survey, tracers = self.survey, {}
        if survey.sources is not None:
            tracers["source"] = WeakLensing(
                survey.sources, alignments=self.alignments, photo_z=self.source_photo_z
            )
        if survey.lenses is not None:
            tracers["lens"] = NumberCounts(
                survey.lenses,
                bias=self.bias,
                rsd=not self.limber if self.rsd is None else self.rsd,
                magnification=self.magnification,
                photo_z=self.lens_photo_z,
            )
        tracers |= survey.tracers
        return {name: _inherit_pivot(x, survey.ia_pivot_z) for name, x in tracers.items()}

    @cached_property
    def _projection(self) -> Projection:
        observables = self.survey.layout.observables
        max_multipole = max(x.statistic.get_max_multipole(self.accuracy) for x in observables)
        ratios = (self.baryons, self.power_ratio)
        return Projection(
            tuple(self._create_tracers().values()),
            build_multipole_grid(max_multipole, self.accuracy),
            resolve_nonlinear(self.nonlinear),
            tuple(x for x in ratios if x is not None and not isinstance(x, str)),
            self.limber,
            CONVENTIONS[self.convention],
            self.accuracy,
        )

    @cached_property
    def _vector_map(self) -> VectorMap:
        return VectorMap.from_layout(self.survey.layout, self._projection)

    @cached_property
    def _parameters(self) -> dict[str, Parameter]:
        own = named.check_modifier(self.cosmology)
        baryons = [Parameter(name, (-1e4, 1e4)) for name in self._baryon_names]
        parameters = merge_parameters([*self._projection.parameters.values(), *own, *baryons])
        for name in parameters.keys() & named.RANGES.keys():
            raise ValueError(f"A component declares {name}, which is a cosmological parameter.")
        return parameters

    @property
    def _baryon_names(self) -> list[str]:
        return [f"Q_{index + 1}" for index in range(self.survey.baryon_count)]
