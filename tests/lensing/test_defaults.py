"""Defaults, and the models that other functions derive from a user's components."""

import copy
import dataclasses
import json
import pickle
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxemu import cosmology, lensing
from jaxemu.lensing.covariances import terms
from jaxemu.lensing.projection.projection import Projection
from jaxemu.lensing.stored_survey import restore_survey, store_survey
from jaxemu.parameters import Component, Parameter
from jaxemu.pretrained.two_point_emulator import TwoPointEmulator
from tests.lensing.small import SURVEY, gaussian_bins
from tests.modifiers import ModifiedGravity

PARAMS = {"Omega_m": 0.3, "Omega_b": 0.05, "h": 0.7, "n_s": 0.96, "ln10As": 3.0}
SOURCES = gaussian_bins([0.6], 0.15)
SHEAR = lensing.Survey(sources=SOURCES, theta_edges=[20, 50, 100], probes=["xi_plus"])


class UnitAmplitude(lensing.Alignments):
    def get_parameters(self):
        return Parameter("A_IA", (-5.0, 5.0), 1.0), Parameter("eta_IA", (-5.0, 5.0))

    def compute_amplitude(self, tables, params):
        return params["A_IA"] * (1 + tables.z) ** params["eta_IA"]


class ConstantRatio(cosmology.Baryons):
    def get_parameters(self):
        return (Parameter("ratio", (0.5, 2.0), 0.8),)

    def compute_ratio(self, c, k, z, params):
        return jnp.full((1, 1), params["ratio"])


def create_model(survey, **options):
    return lensing.TwoPointModel(survey, **{"nonlinear": "linear", "accuracy": 0.5} | options)


def store_and_restore(survey):
    settings, arrays = store_survey(survey)
    return restore_survey(json.loads(json.dumps(settings)), arrays)


@pytest.mark.parametrize(
    "copy_survey",
    [
        lambda survey: survey,
        lambda survey: survey.replace(area_deg2=100),
        lambda survey: survey.replace(sources=gaussian_bins([0.5, 0.9], 0.15)),
        lambda survey: survey.replace(fiducial={"m_1": 0.01}),
        lambda survey: SHEAR.replace(fiducial=survey.fiducial),
        lambda survey: dataclasses.replace(survey, area_deg2=100),
        lambda survey: dataclasses.replace(copy.deepcopy(survey)),
        lambda survey: dataclasses.replace(pickle.loads(pickle.dumps(survey))),
        store_and_restore,
    ],
)
@pytest.mark.parametrize(("fiducial", "expected"), [({}, 1.0), ({"A_IA": 0.0}, 0.0)])
def test_only_given_fiducials_override_declared_defaults(copy_survey, fiducial, expected):
    survey = copy_survey(SHEAR.replace(fiducial=fiducial))
    model = create_model(survey, alignments=UnitAmplitude())
    assert model.defaults["A_IA"] == expected
    assert model.required_names == ["eta_IA"]
    assert (survey.fiducial["A_IA"], survey.fiducial["eta_IA"]) == (0, 0)


def test_placeholders_in_a_legacy_file_do_not_override_declared_defaults():
    settings, arrays = store_survey(SURVEY)
    settings["fiducial"] = dict(SURVEY.fiducial)
    survey = restore_survey(settings, arrays, has_placeholders=True)
    assert survey.fiducial == SURVEY.fiducial
    assert create_model(survey, alignments=UnitAmplitude()).required_names == ["eta_IA"]


def test_fiducial_is_a_pytree_of_floats():
    assert jax.tree.map(lambda x: 2 * x, SURVEY.fiducial)["b_2"] == 3.6
    assert {type(x) for x in SURVEY.fiducial.values()} == {float}


def test_a_survey_accepts_the_parameters_of_optional_components():
    fiducial = {"A2_IA": 1.0, "stretch_source_3": 1.1, "stretch_lens_2": 0.9}
    survey = SURVEY.replace(fiducial=fiducial).replace(theta_edges=[20, 50])
    options = {"alignments": "tatt", "source_photo_z": "stretch", "lens_photo_z": "stretch"}
    assert create_model(survey, **options).defaults.items() >= fiducial.items()
    assert not create_model(survey).defaults.keys() & fiducial.keys()
    for name, message in [("A2_AI", "Did you mean 'A2_IA'"), ("stretch_lens_3", "in params")]:
        with pytest.raises(ValueError, match=message):
            SURVEY.replace(fiducial={name: 1.0})


def test_per_bin_amplitudes_default_to_the_fiducial_and_are_separate_for_each_sample():
    deep = lensing.WeakLensing(SOURCES, name="deep", alignments="per_bin")
    survey = SURVEY.replace(tracers={"deep": deep}, fiducial={"A_IA": 0.5, "A_IA_2": 2.0})
    defaults = create_model(survey, alignments="per_bin").defaults
    amplitudes = {name: x for name, x in defaults.items() if name.startswith("A_IA")}
    assert amplitudes == {"A_IA_1": 0.5, "A_IA_2": 2.0, "A_IA_3": 0.5, "A_IA_deep_1": 0.5}
    assert deep.alignments.compute_amplitude(None, {"A_IA_1": 1.0, "A_IA_deep_1": 3.0}) == 3


@pytest.mark.parametrize(
    ("alignments", "expected", "expected_without_survey"),
    [
        ("tatt", 0.3, 0.62),
        (lensing.TATT(), 0.3, 0.62),
        (type("Subclass", (lensing.NLA,), {})(), 0.3, 0.62),
        (lensing.NLA(0.62), 0.62, 0.62),
        (lensing.TATT(1.0), 1.0, 1.0),
    ],
)
def test_alignments_inherit_the_pivot_of_the_survey(alignments, expected, expected_without_survey):
    deep = lensing.WeakLensing(SOURCES, name="deep", alignments=alignments)
    survey = SHEAR.replace(ia_pivot_z=0.3, tracers={"deep": deep})
    for tracer in create_model(survey, alignments=alignments).tracers.values():
        tables = SimpleNamespace(z=np.array([expected]))
        assert tracer.alignments.compute_amplitude(tables, {"A_IA": 1.0, "eta_IA": 2.0}) == 1
    assert deep.alignments.pivot_z == expected_without_survey


def test_an_emulator_refuses_an_exact_model_with_a_modifier():
    exact = create_model(SHEAR, cosmology=ModifiedGravity())
    with pytest.raises(ValueError, match="cosmology=ModifiedGravity"):
        TwoPointEmulator(SimpleNamespace(ranges={}), exact)


def test_a_component_copies_its_arrays():
    class Table(Component):
        values: np.ndarray
        nested: dict

        def __check_init__(self):
            assert self.values.ndim == 1

    values = np.ones(2)
    table = Table(values, {"rows": [values]})
    values *= 2
    for array in (table.values, table.nested["rows"][0]):
        assert array.tolist() == [1, 1]
        assert not array.flags.writeable
    assert jax.tree.map(np.sum, table).values == 2


def test_linear_scale_cuts_compare_with_a_model_without_feedback(monkeypatch):
    calls = []

    def record_call(model, params):
        calls.append((model.baryons, model.complete(params).keys()))
        return np.zeros(2)

    monkeypatch.setattr(lensing.TwoPointModel, "__call__", record_call)
    survey = SHEAR.replace(covariance=np.eye(2))
    model = create_model(survey, nonlinear="hmcode2020_feedback", baryons=ConstantRatio())
    feedback = {"log10_T_agn": 7.9, "ratio": 0.9}
    assert lensing.linear_scale_cuts(model, PARAMS | feedback).all()
    (_, names), (linear_baryons, linear_names) = calls
    assert linear_baryons is None
    assert names - linear_names == feedback.keys()


def test_baryon_effects_on_cmb_lensing_are_differences_of_whole_models(monkeypatch):
    def return_ratio(model, params):
        model.complete(params)
        return np.array([1.0 if model.baryons is None else model.baryons.ratio[0, 0]])

    monkeypatch.setattr(lensing.TwoPointModel, "__call__", return_ratio)
    survey = lensing.Survey(
        tracers={"cmb": lensing.CMBLensing()},
        observables=[lensing.Observable("kappa", lensing.Bandpowers([100, 200]), ("cmb", "cmb"))],
    )
    model = create_model(survey, baryons=ConstantRatio())
    ratios = [lensing.PowerRatio([0.1, 1.0], [0.0, 1.0], np.full((2, 2), x)) for x in (0.5, 0.75)]
    effects = lensing.baryon_effects(model, PARAMS | {"ratio": 0.7}, ratios)
    assert effects.tolist() == [[-0.5], [-0.25]]
    with pytest.raises(ValueError, match="Unknown parameter 'ration'"):
        lensing.baryon_effects(model, PARAMS | {"ration": 0.7}, ratios)


def test_the_covariance_takes_spectra_and_halos_from_the_modified_cosmology(monkeypatch):
    growth_types = {}

    def record_growth(owner, name, argument_index):
        original = getattr(owner, name)

        def record_call(*arguments):
            growth_types[name] = type(arguments[argument_index].growth)
            return original(*arguments)

        monkeypatch.setattr(owner, name, record_call)

    record_growth(Projection, "tabulate_cosmology", 1)
    record_growth(terms, "tabulate_halos", 0)
    survey = SHEAR.replace(area_deg2=1000, source_density=3.0, shape_noise=0.27)
    model = create_model(survey, cosmology=ModifiedGravity())
    jax.eval_shape(lambda params: lensing.covariance(model, params).total, PARAMS | {"mu0": 0.3})
    assert growth_types == dict.fromkeys(
        ["tabulate_cosmology", "tabulate_halos"], cosmology.DarkEnergyMu
    )
