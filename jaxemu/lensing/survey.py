"""A photometric survey: its galaxies, angular bins, and any data that go with them."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from jaxemu._core.checks import checked_covariance, checked_data, checked_mask
from jaxemu._core.names import require_known, suggestion
from jaxemu._core.numerics import Values, as_float, matmul
from jaxemu._core.static import Tables
from jaxemu._core.tracing import holds_tracers
from jaxemu._core.whitening import Whitening
from jaxemu._io.files import PathLike
from jaxemu.lensing.baryon_components import principal_components
from jaxemu.lensing.fiducial import Fiducial, get_given_values
from jaxemu.lensing.layout import Layout, Observable, create_observables
from jaxemu.lensing.redshifts import RedshiftBins
from jaxemu.lensing.statistics.correlation_function import CorrelationFunction
from jaxemu.lensing.tracers.alignments import DEFAULT_PIVOT_Z, TATT
from jaxemu.lensing.tracers.base import Tracer

UNMEASURED = 1e10
"""The variance of an entry that a file lacks. It then has no weight, whatever the mask."""

_VECTOR_FIELDS = ("mask", "data", "covariance", "baryon_components", "baryon_effects")


@dataclass(frozen=True, eq=False, kw_only=True)
class Survey(Tables):
    """What a two-point model, a covariance and a likelihood need to know about the data.

    Give either `theta_edges`, for 3x2pt in CosmoLike's order, or any `observables`. The n(z), the
    noise, the data and the covariance may be traced.
    """

    sources: RedshiftBins | None = None
    lenses: RedshiftBins | None = None
    tracers: Mapping[str, Tracer] = field(default_factory=dict)
    """Further tracers by name, such as `{"cmb": CMBLensing()}`, for `observables`."""
    theta_edges: Sequence[float] | None = None
    """Edges of the angular bins in arcmin. With `observables`, those that they share, or None."""
    observables: Sequence[Observable] | None = None
    """The content of the data vector, in order."""
    probes: Sequence[str] | None = None
    """Any of "xi_plus", "xi_minus", "gamma_t" and "w", or of the names of `observables`.

    None takes all that the galaxies allow."""
    fiducial: Mapping[str, float] = field(default_factory=dict)
    """Parameters of the built-in components or of `tracers`, which override their defaults.

    Those of the default model that are left out are listed as 0, or 1 for a bias, and override
    nothing."""
    ia_pivot_z: float = DEFAULT_PIVOT_Z
    """The pivot redshift of each `NLA` or `TATT` that sets no `pivot_z`."""

    area_deg2: float | None = None
    source_density: Sequence[float] | float | None = None
    """Effective galaxies per arcmin^2 in each bin."""
    lens_density: Sequence[float] | float | None = None
    shape_noise: Sequence[float] | float | None = None
    """Rms ellipticity of one component."""

    mask: np.ndarray | None = field(default=None, repr=False)
    """True for the entries that the scale cuts keep. Predictions are never masked."""
    data: np.ndarray | None = field(default=None, repr=False)
    covariance: np.ndarray | None = field(default=None, repr=False)
    baryon_effects: np.ndarray | None = field(default=None, repr=False)
    """Shifts of the vector by hydrodynamical simulations, with shape (simulation, entries)."""
    baryon_components: np.ndarray | None = field(default=None, repr=False)
    """Ready-made components (component, entries), used as they are if there are no effects."""

    def __post_init__(self) -> None:
        checked, layout = vars(self), self.layout
        checked.update(probes=layout.probes, theta_edges=layout.theta_edges)
        if self.observables is not None:
            checked["observables"] = layout.observables
        checked["fiducial"] = self._complete_fiducial()
        if self.data is not None:
            checked["data"] = checked_data("data", self.data, layout.shape)
        if self.covariance is not None:
            checked["covariance"] = checked_covariance("covariance", self.covariance, layout.size)
        if self.mask is not None:
            checked["mask"] = checked_mask(self.mask, layout.shape)
        for name in ("baryon_effects", "baryon_components"):
            if (rows := checked[name]) is not None:
                checked[name] = np.array([checked_data(name, row, layout.shape) for row in rows])

    def __getstate__(self) -> dict[str, Any]:
        # A copy of a `Fiducial` is a plain dict, in which placeholders would count as given.
        return super().__getstate__() | {"_given_fiducial": get_given_values(self.fiducial)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        given = state.pop("_given_fiducial", state["fiducial"])
        super().__setstate__(state | {"fiducial": Fiducial(state["fiducial"], given)})

    @classmethod
    def lsst_y1(cls) -> Survey:
        """The LSST-Y1 forecast of Zhong et al. (2024), with our covariance and baryon effects."""
        from jaxemu.lensing.lsst_y1 import shipped_survey  # It builds on this class.

        return shipped_survey()

    @classmethod
    def from_cosmolike(
        cls, path: PathLike, *, ggl_exclude: Sequence[Sequence[int]] = (), **fields: Any
    ) -> Self:
        """Read a CosmoLike `.dataset` and the files it names.

        `fields` add what the format lacks, such as `fiducial` biases or `area_deg2`.
        `ggl_exclude` lists the [lens, source] pairs of gamma_t that the files leave out, counted
        from 0 as in CoCoA.
        """
        from jaxemu.lensing.cosmolike import read_dataset

        return cls(**read_dataset(path, ggl_exclude) | fields)

    @cached_property
    def layout(self) -> Layout:
        """The order of the data vector."""
        counts = {"source": len(self.sources or ()), "lens": len(self.lenses or ())}
        edges = () if self.theta_edges is None else self.theta_edges
        if self.theta_edges is None and self.observables is None:
            raise ValueError("A survey needs either theta_edges or observables.")
        spins = {"source": 2, "lens": 0}
        for name, tracer in self.tracers.items():
            if name in ("source", "lens") or not isinstance(tracer, Tracer):
                raise ValueError(
                    f"tracers[{name!r}] must be a Tracer, and not be named 'source' or 'lens'."
                )
            counts[name], spins[name] = tracer.bin_count, tracer.spin
        if self.observables is None:
            observables = create_observables(counts["source"], counts["lens"], edges, self.probes)
        else:
            names = [observable.probe for observable in self.observables]
            probes = [self.probes] if isinstance(self.probes, str) else self.probes
            require_known(probes or (), dict.fromkeys(names), "probe")
            observables = [x for x in self.observables if probes is None or x.probe in probes]
        layout = Layout(counts, observables)
        if len(edges) and not np.array_equal(edges, layout.theta_edges or ()):
            raise ValueError("theta_edges differ from those of observables. Give only one of them.")
        for observable in observables:
            observable.statistic.check_spins(sum(spins[name] for name in observable.tracers) // 2)
        return layout

    @property
    def theta(self) -> np.ndarray:
        """The area-weighted mean angle of each bin in arcmin, if all blocks share their edges."""
        if self.theta_edges is None:
            raise ValueError(
                "The survey's blocks do not share their angular bins. Select a block's from"
                " survey.layout.coordinates."
            )
        return CorrelationFunction(self.theta_edges, "w").coordinates

    @property
    def kept(self) -> np.ndarray:
        """`mask`, or all True if there is none."""
        return np.ones(self.layout.size, bool) if self.mask is None else self.mask

    @cached_property
    def baryon_basis(self) -> Values:
        """The vectors that `Q_1`, `Q_2`, ... multiply, with shape (component, entries)."""
        if self.baryon_effects is not None and self.covariance is not None:
            return principal_components(self.baryon_effects, self.covariance, self.kept)
        if self.baryon_components is not None:
            return self.baryon_components
        return np.empty((0, self.layout.size))

    @property
    def baryon_count(self) -> int:
        """The length of `baryon_basis`, which need not be computed for it."""
        derived = self.baryon_effects is not None and self.covariance is not None
        rows = self.baryon_effects if derived else self.baryon_components
        return 0 if rows is None else len(rows)

    def names(self, kind: str) -> list[str]:
        """The parameters `kind_1`, `kind_2`, ... of each source or lens bin."""
        is_lens = kind == "b" or kind.endswith("_lens")
        count = self.layout.n_lens if is_lens else self.layout.n_source
        return [f"{kind}_{index + 1}" for index in range(count)]

    def select(
        self, vector: Values, probe: str, first: int | None = None, second: int | None = None
    ) -> Values:
        """Pick a bin pair (counted from 1) or a whole probe from the last axis of `vector`."""
        if vector.shape[-1:] != (self.layout.size,):
            raise ValueError(
                f"The vector has shape {vector.shape}, but needs {self.layout.size} entries"
            )
        return vector[..., self.layout.indices(probe, first, second)]

    def chi2(self, difference: Values) -> Values:
        """Compute chi-squared under the covariance cut by the mask.

        Args:
            difference: Shape (..., entries). It may be traced.

        Returns:
            Shape (...), in float64 unless `difference` or the covariance is traced.
        """
        if not holds_tracers(difference, self.covariance):
            return self._whitening.compute_chi2(np.asarray(difference, float)[..., self.kept])
        rows = as_float(difference)[..., self.kept]
        if holds_tracers(self.covariance):
            return self._whitening.compute_chi2(rows)
        return (matmul(rows, self._whitening.compute_matrix().T) ** 2).sum(axis=-1)

    def required_covariance(self) -> np.ndarray:
        """`covariance`, or an error that says how to get one."""
        if self.covariance is None:
            raise ValueError(
                "The survey has no covariance. Compute one with lensing.covariance and attach it"
                " with survey.replace(covariance=...)."
            )
        return self.covariance

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. Arrays that the change outdates are dropped."""
        require_known(changes, [f.name for f in dataclasses.fields(self)], "field of a survey")
        if "probes" in changes:
            return self._with_probes(changes.pop("probes")).replace(**changes)
        if not changes:
            return self
        stale: dict[str, Any] = {}
        given = get_given_values(self.fiducial)
        if changes.keys() & {"area_deg2", "source_density", "lens_density", "shape_noise"}:
            stale = {"covariance": None}
        if changes.keys() & {"sources", "lenses", "tracers", "theta_edges", "observables"}:
            stale = dict.fromkeys(_VECTOR_FIELDS)
            if changes.get("observables") is not None:
                stale |= {"theta_edges": None, "probes": None}
            elif changes.get("theta_edges") is not None and self.observables is not None:
                stale |= {"observables": None, "probes": None}
            bare = dataclasses.replace(self, **stale | changes | {"fiducial": {}})
            known = bare._get_nuisance_names()
            stale["fiducial"] = given = {name: x for name, x in given.items() if name in known}
        if "fiducial" in changes:
            # Listed values always replace this survey's, even if they are placeholders.
            listed = changes["fiducial"]
            retained = {name: x for name, x in given.items() if name not in listed}
            changes["fiducial"] = retained | dict(get_given_values(listed))
        return dataclasses.replace(self, **stale | changes)

    def _complete_fiducial(self) -> Fiducial:
        given, known = get_given_values(self.fiducial), self._get_nuisance_names()
        for name in (name for name in given if name not in known):
            raise ValueError(
                f"Unknown nuisance parameter {name!r}. {suggestion(name, known)} For a parameter"
                " of another component, pass its value in params, or declare it as the default."
            )
        values = {name: x if holds_tracers(x) else float(x) for name, x in given.items()}
        return Fiducial(self._get_default_model_names(), values)

    def _get_default_model_names(self) -> list[str]:
        per_bin = [name for kind in ("dz_source", "m", "dz_lens", "b") for name in self.names(kind)]
        return ["A_IA", "eta_IA", *per_bin] if self.layout.n_source else per_bin

    def _get_nuisance_names(self) -> list[str]:
        """The names that `fiducial` accepts."""
        names = self._get_default_model_names()
        for kind in ("A_IA", "stretch_source", "stretch_lens"):
            names += self.names(kind)
        components = [*self.tracers.values(), *([TATT()] if self.layout.n_source else [])]
        names += [x.name for component in components for x in component.get_parameters()]
        return list(dict.fromkeys(names))

    def _with_probes(self, probes: Sequence[str]) -> Self:
        layout = dataclasses.replace(self, probes=probes, **dict.fromkeys(_VECTOR_FIELDS)).layout
        if layout.probes == self.layout.probes:
            return self
        require_known(layout.probes, self.layout.probes, "probe")
        is_kept = np.array([block.probe in layout.probes for block in self.layout.blocks])
        index = np.flatnonzero(is_kept[self.layout.entry_blocks])
        cut = {n: v[..., index] for n in _VECTOR_FIELDS if (v := getattr(self, n)) is not None}
        if "covariance" in cut:
            cut["covariance"] = cut["covariance"][index]
        return dataclasses.replace(self, probes=layout.probes, **cut)

    @cached_property
    def _whitening(self) -> Whitening:
        return Whitening.from_covariance(self.required_covariance(), self.kept)
