"""Cobaya's names and contract, alone and beside CAMB and CLASS."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest

from jaxemu import FunctionModel, Model, likelihoods
from jaxemu.cosmology import named
from tests.numbers import approx
from tests.toys import Line

get_model = pytest.importorskip("cobaya.model").get_model
LoggedError = pytest.importorskip("cobaya.log").LoggedError

FIELDS = ("Omega_m", "Omega_b", "h", "n_s", "ln10As", "w0", "wa", "m_nu", "N_eff")
LIKELIHOOD, THEORY = "jaxemu.interop.cobaya.Likelihood", "jaxemu.interop.cobaya.Theory"
CAMB = {"H0": 68.0, "ombh2": 0.022, "omch2": 0.12, "As": 2e-9, "ns": 0.96}
CLASS = {"H0": 68.0, "omega_b": 0.022, "omega_cdm": 0.12, "A_s": 2e-9, "n_s": 0.96}
BAO = likelihoods.bao("6df")


class Echo(Model):
    ranges = named.RANGES

    def predict(self, params):
        c = named.cosmology_of(params)
        return jnp.array([getattr(c, name) for name in FIELDS])


ECHO = Echo()


def vary(low, high):
    return {"prior": {"min": low, "max": high}}


def create_model(params, theory=None, likelihood=None, **options):
    """A model whose theory returns the cosmology that jaxemu receives."""
    echo = {"class": THEORY, "model": ECHO, "product": "fields", **options}
    likelihood = likelihood or {"one": None}
    if theory:
        requirement = {
            "external": lambda _self=None: 0.0,
            "requires": {"Hubble": {"z": [0.0, 1.0]}},
        }
        likelihood = {"hubble": requirement}
        pytest.importorskip(*theory)
    info = {"theory": {"echo": echo, **(theory or {})}, "likelihood": likelihood, "params": params}
    model = get_model(info)
    model.add_requirements({"fields": None})
    return model


def evaluate_fields(model, point):
    assert np.isfinite(model.loglike(point)[0])
    return dict(zip(FIELDS, model.provider.get_result("fields"), strict=True))


def test_camb_names_reach_both_codes():
    params = CAMB | {"w": vary(-2, 0), "mnu": 0.2, "nnu": 3.5, "omk": 0.0, "omegam": None}
    model = create_model(params, {"camb": None})
    fields = evaluate_fields(model, {"w": -0.8})
    expected = {"h": 0.68, "ln10As": np.log(20), "n_s": 0.96, "w0": -0.8, "m_nu": 0.2, "N_eff": 3.5}
    assert [fields[name] for name in expected] == approx([*expected.values()], rel=1e-6)
    assert fields["Omega_m"] == approx(model.loglike({"w": -0.8})[1][0], rel=2e-3)


def test_h_is_derived_from_the_acoustic_angle_and_extra_args_are_followed():
    params = CAMB | {"cosmomc_theta": vary(0.01, 0.011), "H0": {"derived": True}}
    model = create_model(params, {"camb": {"extra_args": {"nnu": 3.3, "num_massive_neutrinos": 1}}})
    for angle in (0.0104, 0.0105):
        fields = evaluate_fields(model, [angle])
        assert 100 * fields["h"] == approx(model.loglike([angle])[1][0], rel=1e-6)
    assert fields["N_eff"] == approx(3.3)


@pytest.mark.parametrize(
    ("neutrinos", "m_nu"), [({}, 0), ({"N_ncdm": 1, "m_ncdm": 0.1, "N_ur": 2.0308}, 0.1)]
)
def test_class_receives_the_parameters_that_it_shares(neutrinos, m_nu):
    params = CLASS | {"omega_cdm": vary(0.1, 0.2)}
    model = create_model(params, {"classy": {"extra_args": neutrinos}})
    for omega_cdm in (0.11, 0.16):
        fields = evaluate_fields(model, [omega_cdm])
        today, earlier = model.provider.get_Hubble([0.0, 1.0])
        assert fields["Omega_m"] == approx(((earlier / today) ** 2 - 1) / 7, rel=2e-3)
    assert (fields["m_nu"], fields["N_eff"]) == approx((m_nu, 3.044))


def test_parameters_defined_from_one_another_are_not_duplicates():
    params = CAMB | {"H0": vary(60, 80), "h": "lambda H0: H0 / 100", "mnu": 0.1, "m_nu": 0.1}
    params |= {"logA": 3.0, "As": "lambda logA: 1e-10 * np.exp(logA)"}
    fields = evaluate_fields(create_model(params), [70.0])
    assert (fields["h"], fields["ln10As"], fields["m_nu"]) == approx((0.7, 3.0, 0.1))


@pytest.mark.parametrize(
    ("changes", "theory", "message"),
    [
        ({"omk": 0.01}, None, "omk is 0.01, but .* flat universe"),
        ({"nrun": vary(-1, 1)}, None, "nrun varies"),
        ({"h": 0.7}, None, "h and H0 set the same quantity"),
        ({"mnu": 5.0}, None, "m_nu = 5 is outside"),
        ({"ns": ...}, None, "n_s is missing"),
        ({"omwdmh2": 0.01}, {"camb": None}, "cannot follow the parameter omwdmh2"),
        ({}, {"camb": {"extra_args": {"num_massive_neutrinos": 3}}}, "one massive neutrino"),
    ],
)
def test_set_up_that_cannot_be_followed_is_refused(changes, theory, message):
    params = {n: x for n, x in (CAMB | {"w": vary(-2, 0)} | changes).items() if x is not ...}
    with pytest.raises(LoggedError, match=message):
        create_model(params, theory)


def test_ignored_parameter_is_not_refused():
    model = create_model(CAMB | {"omk": vary(-1, 1)}, ignored_params=["omk"])
    assert evaluate_fields(model, [0.1])["h"] == approx(0.68)


def test_chi2_follows_w_and_excludes_the_normalisation():
    params = {"H0": 68.0, "ombh2": 0.022, "omch2": 0.12, "w": vary(-2, 0), "chi2__bao": None}
    bao = {"class": LIKELIHOOD, "likelihood": BAO}
    model = get_model({"likelihood": {"bao": bao}, "params": params})
    for w in (-1.0, -0.5):
        prediction = BAO.model({"h": 0.68, "omega_b": 0.022, "omega_cdm": 0.12, "w0": w})
        expected = (prediction[0] - BAO.data[0]) ** 2 / BAO.covariance[0, 0]
        assert model.loglike([w])[1] == approx([expected], rel=1e-3)
    with pytest.raises(LoggedError, match=r"Omega_m .* is missing"):
        get_model({"likelihood": {"bao": bao}, "params": {"H0": vary(60, 80), "ombh2": 0.022}})


def test_theory_provides_only_what_its_model_derives():
    def create_line_model(model, derived_name):
        consumer = {"external": lambda _self: _self.provider.get_param(derived_name)}
        return get_model(
            {
                "theory": {THEORY: {"model": model}},
                "likelihood": {"consumer": consumer | {"requires": [derived_name]}},
                "params": {"slope": vary(0, 5), "offset": 1.0},
            }
        )

    assert create_line_model(Line(), "at_one").loglike([2.0])[0] == 3
    with pytest.raises(LoggedError, match=r"sigma8 .* not provided by any"):
        create_line_model(FunctionModel(Line().predict, Line.ranges | {"ln10As": (1, 5)}), "sigma8")


def test_evaluated_adapters_survive_pickling():
    likelihood = likelihoods.GaussianLikelihood(ECHO, np.zeros(9), np.eye(9))
    model = create_model(
        CAMB | {"w": vary(-2, 0)},
        likelihood={"own": {"class": LIKELIHOOD, "likelihood": likelihood}},
    )
    expected, point = model.loglike([-0.9])[0], CAMB | {"w": -0.9}
    adapters = model.likelihood["own"], model.theory["echo"]
    restored_likelihood, restored_theory = pickle.loads(pickle.dumps(adapters))
    assert restored_likelihood.logp(**point) == expected
    state = {}
    assert restored_theory.calculate(state, **point)
    np.testing.assert_array_equal(state["fields"], model.provider.get_result("fields"))


def test_error_during_evaluation_is_not_turned_into_minus_infinity(monkeypatch):
    likelihood = likelihoods.GaussianLikelihood(ECHO, np.zeros(9), np.eye(9))
    own = {"class": LIKELIHOOD, "likelihood": likelihood, "ignored_params": ["omk"]}
    params = CAMB | {"w": vary(-2, 0), "omk": 0.1}
    model = get_model({"likelihood": {"own": own, "one": None}, "params": params})
    monkeypatch.setattr("jaxemu.interop.cobaya._evaluate", lambda *args: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.loglike([-0.9])
