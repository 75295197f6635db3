"""An emulator of a survey's two-point functions, with the fast parameters kept analytic."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.checked_methods import call_unchecked
from jaxemu._core.numerics import Values, as_float, matmul
from jaxemu._core.ranges import Limit, Ranges, limits_of
from jaxemu._io.files import PathLike
from jaxemu._io.model_file import ModelFile, write_model
from jaxemu.cosmology import named
from jaxemu.cosmology.growth import GROWTH_TO_GEOMETRY
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.linear import power_limits
from jaxemu.cosmology.power.nonlinear import get_emulated_power_joint_limits
from jaxemu.emulation.emulator import Emulator
from jaxemu.emulation.grouped_basis import GroupedBasis
from jaxemu.lensing.stored_survey import restore_survey, store_survey
from jaxemu.lensing.survey import Survey
from jaxemu.lensing.two_point import TwoPointModel
from jaxemu.model import Model, Params, Subspace
from jaxemu.parameters import Component

TRANSFORM = "two_point"

_OPTIONS = ("nonlinear", "limber", "alignments", "magnification", "convention", "accuracy")
_OPTIONAL = ("rsd", "bias", "source_photo_z", "lens_photo_z")  # Stored if they are set.
_DEFAULTS = {name: getattr(Cosmology, name) for name in ("w0", "wa", "m_nu", "N_eff")}
_GROWTH_SETTING = "alignment_growth"  # Absent from the files of jaxemu 0.3.0 and earlier.
_logger = logging.getLogger(__name__)


def check_design_names(names: Iterable[str]) -> None:
    """Refuse parameters that an emulator of two-point functions derives or applies by itself."""
    for name in names:
        if name.startswith("Q_") or name in named.ALTERNATIVES or name == "w1":
            raise ValueError(
                f"Leave {name} out of the design. The emulator accepts it all the same, and is"
                " trained on the fields of Cosmology."
            )


@dataclass(frozen=True, eq=False)
class TwoPointEmulator(Model):
    """Takes the same parameters as `exact`, and predicts the same vector.

    Shear calibration, baryon components and, in Limber's approximation without magnification,
    galaxy bias are applied analytically (Eq. 2 of Zhong et al. 2024).
    Other parameters keep their values from training.
    """

    emulator: Emulator
    exact: TwoPointModel

    def __post_init__(self) -> None:
        check_design_names(self.emulator.ranges)
        if (modifier := getattr(self.exact, "cosmology", None)) is not None:
            raise ValueError(
                f"exact has cosmology={type(modifier).__name__}, but a TwoPointEmulator converts"
                " sigma8 and S8 without a CosmologyModifier. Use `emulator` alone, with the"
                " parameters that it was trained on."
            )

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        """Assemble the emulator from a model file."""
        is_legacy = _GROWTH_SETTING not in file.settings
        survey = restore_survey(
            file.settings["survey"], file.group("survey"), has_placeholders=is_legacy
        )
        model = cls(Emulator(file), TwoPointModel(survey, **file.settings["two_point"]))
        if is_legacy and model._depends_on_growth_scale:
            _logger.warning(
                "This emulator was trained with jaxemu 0.3.0 or earlier, whose intrinsic alignments"
                " used the growth factor at the horizon scale: about 2% off at |1 + w| = 0.3. Its"
                " predictions are unchanged, but `exact` uses the sub-horizon growth factor, so"
                " `accuracy` understates their difference. Generate its training set again and"
                " retrain it."
            )
        return model

    def save(self, path: PathLike) -> None:
        """Write a model file, which `jaxemu.load` opens."""
        if (self.exact.baryons, self.exact.power_ratio) != (None, None):
            raise ValueError(
                "An emulator of a model with a ratio of spectra is saved by its `emulator`."
            )
        for name in (
            n for n in (*_OPTIONS, *_OPTIONAL) if isinstance(getattr(self.exact, n), Component)
        ):
            raise ValueError(
                f"A model file holds no code, so it cannot store the object given as {name}. Give"
                " that option by name, or save the `emulator` alone."
            )
        file, (survey_settings, arrays) = self.emulator.file, store_survey(self.survey)
        options = {name: getattr(self.exact, name) for name in _OPTIONS}
        given = {name: getattr(self.exact, name) for name in _OPTIONAL}
        options |= {name: x for name, x in given.items() if x != getattr(TwoPointModel, name)}
        settings = {**file.settings, "survey": survey_settings, "two_point": options}
        if "two_point" not in file.settings:  # A loaded file keeps the record of its own training.
            is_cosmolike = self.exact.convention == "cosmolike"
            settings[_GROWTH_SETTING] = "horizon" if is_cosmolike else "sub-horizon"
        write_model(
            path,
            replace(
                file,
                transform=TRANSFORM,
                settings=settings,
                arrays={**file.arrays, **{f"survey/{name}": x for name, x in arrays.items()}},
            ),
        )

    @property
    def survey(self) -> Survey:
        """The survey whose vector it predicts."""
        return self.exact.survey

    @property
    def accuracy(self) -> Any:
        """What validation measured, at the fiducial values of the analytic parameters."""
        return self.emulator.accuracy

    def with_mask(self, mask: np.ndarray) -> Self:
        """With other scale cuts, which set its likelihood's entries and its baryon components."""
        return replace(self, exact=replace(self.exact, survey=self.survey.replace(mask=mask)))

    @cached_property
    def ranges(self) -> Ranges:
        """Those of the training set, and the exact model's for the analytic parameters."""
        held = {**_DEFAULTS, **self.exact.defaults}  # What training kept fixed, unless it varied.
        free = {*self._analytic, *self._idle}
        ranges = {
            **self.exact.ranges,
            **{n: (x, x) for n, x in held.items() if n not in free},
        }
        ranges |= {n: x for n, x in self.emulator.ranges.items() if n not in self._analytic}
        absent = {*GROWTH_TO_GEOMETRY, "w1"} - self.emulator.ranges.keys()
        return {name: bounds for name, bounds in ranges.items() if name not in absent}

    @property
    def defaults(self) -> dict[str, float]:
        """The survey's fiducial nuisance parameters, unless training fixed them elsewhere."""
        fixed = self.emulator.defaults
        return self.exact.defaults | {n: x for n, x in fixed.items() if n not in named.RANGES}

    @property
    def labels(self) -> Mapping[str, str]:
        """Those of the exact model."""
        return self.exact.labels

    def joint_limits(self, params: Params) -> list[Limit]:
        """The cosmology must lie within the training set, however it is named.

        The training set has no samples beyond the joint limits of the linear spectrum.
        """
        c = named.cosmology_of(params)
        return [
            *limits_of(self.ranges, self._cosmology(params), "of the emulator's training set."),
            *get_emulated_power_joint_limits(c, self.exact.nonlinear),
            *(power_limits(c, 0.0) if {"sigma8", "S8"} & params.keys() else []),
        ]

    def derived(self, params: Params) -> dict[str, Array]:
        """Omega_m, sigma8 and S8."""
        return call_unchecked(self.exact.derived, params)

    def template(self, name: str) -> Values | None:
        """The baryon component that `name` multiplies."""
        return self.exact.template(name)

    def error_modes(self, prediction: np.ndarray) -> np.ndarray | None:
        """U (rank, entries), where U^T U is the covariance of the validation residuals.

        It is that of the bias and the calibration in training, and is not rescaled with them.
        """
        return self.emulator.error_modes(prediction)

    def predict(self, params: Params) -> Array:
        """The prediction from `complete` parameters, without range checks."""
        vector, layout = (
            call_unchecked(self.emulator.predict, self._inputs(params)),
            self.survey.layout,
        )
        factors = self._factors(params, layout.block_tracers)
        if len(layout.shape) == 2:  # Broadcasting is faster than a gather.
            scaled = vector.reshape(layout.shape) * factors[:, None]
        else:
            scaled = vector * factors[layout.entry_blocks]
        return self.exact.with_baryons(scaled.ravel(), params)

    def subspace(self, covariance: np.ndarray, mask: np.ndarray) -> Subspace | None:
        """A few shapes for each pair of bins, which its bias and calibration scale exactly."""
        if self.emulator.file.settings["log_outputs"]:
            return None
        layout = self.survey.layout
        tracers = layout.block_tracers[layout.entry_blocks[mask]]
        pairs, groups = np.unique(tracers, axis=0, return_inverse=True)
        shapes = GroupedBasis.from_emulator(self.emulator, covariance, mask, groups)
        baryons = self.survey.baryon_basis[:, mask]

        def coordinates(params: Params) -> Array:
            factors = self._factors(params, pairs[shapes.groups])
            amplitudes = [params.get(f"Q_{index + 1}", 0.0) for index in range(len(baryons))]
            return jnp.append(factors * shapes(self._inputs(params)), as_float(amplitudes))

        return Subspace(np.vstack([shapes.basis, baryons]), coordinates)

    def _inputs(self, params: Params) -> dict[str, Any]:
        return {**params, **self._cosmology(params)}

    def _factors(self, params: Params, pairs: np.ndarray) -> Array:
        """What bias and calibration do to each of `pairs` (pair, 2) of tracers."""
        trained = {**self.survey.fiducial, **self.emulator.defaults}
        ratios = {
            name: params[name] if name in self._analytic else x for name, x in trained.items()
        }
        legs = self._legs(ratios) / self._legs(trained)
        first, second = matmul(np.eye(len(legs))[pairs.T], legs)
        return first * second

    def _legs(self, params: Params) -> Array:
        survey = self.survey
        other_count = sum(tracer.bin_count for tracer in survey.tracers.values())
        calibrations = 1 + jnp.array([params[name] for name in survey.names("m")])
        biases = jnp.array([params[name] for name in survey.names("b")] + [1.0] * other_count)
        return jnp.concatenate([calibrations, biases])

    def _cosmology(self, params: Params) -> dict[str, Any]:
        given = named.cosmology_of(params).as_dict()
        return {growth: given[geometry] for growth, geometry in GROWTH_TO_GEOMETRY.items()} | given

    @property
    def _depends_on_growth_scale(self) -> bool:
        """Whether it has alignments at w != -1, where horizon-scale growth differs by over 0.2%."""
        if self.exact.convention == "cosmolike" or set(self.survey.layout.probes) == {"w"}:
            return False
        return (*self.ranges["w0"], *self.ranges["wa"]) != (-1, -1, 0, 0)

    @property
    def _idle(self) -> list[str]:
        """Lens parameters do nothing to shear alone, nor source parameters to clustering alone."""
        if self.survey.tracers:
            return []
        is_source = self.survey.layout.block_tracers < self.survey.layout.n_source
        of_lenses = [
            n for kind in ("b", "dz_lens", "stretch_lens") for n in self.survey.names(kind)
        ]
        if is_source.all():
            return of_lenses
        return [] if is_source.any() else [n for n in self.survey.fiducial if n not in of_lenses]

    @cached_property
    def _analytic(self) -> set[str]:
        return set(self.exact.scaling_names) - set(self.emulator.scaling.names)
