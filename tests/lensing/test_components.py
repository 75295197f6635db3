"""Photo-z errors, alignments and bias as components, and n(z) as a traced table."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxemu import OutOfRangeError, Parameter, lensing, load_analysis
from tests.cosmologies import PLANCK

Z = np.linspace(0, 2, 201)
MEANS = np.array([[0.5], [0.9]])
PROBES = {"EE": ("source", "source"), "gE": ("lens", "source"), "gg": ("lens", "lens")}
OBSERVABLES = [
    lensing.Observable(name, lensing.Bandpowers([30, 100, 1000]), tracers)
    for name, tracers in PROBES.items()
]


def compute_gaussians(width=0.1, means=MEANS, xp=np):
    return xp.exp(-(((Z - means) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))


def create_model(sources, lenses, **options):
    survey = lensing.Survey(
        sources=lensing.RedshiftBins(Z, sources),
        lenses=lensing.RedshiftBins(Z, lenses),
        observables=OBSERVABLES,
        fiducial={"A_IA": 1.0},
    )
    return lensing.TwoPointModel(survey, nonlinear="linear", limber=True, **options)


@jax.jit
def compute_from_tables(sources, lenses):
    return create_model(sources, lenses)(PLANCK)


def assert_vectors_close(actual, expected, rtol):
    """Entries that nearly cancel are compared with the largest."""
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=1e-3 * rtol * np.max(expected))


def test_stretch_and_modes_equal_a_change_of_the_table():
    n, modes = compute_gaussians(), np.array([compute_gaussians(0.2), compute_gaussians(0.07)])
    model = create_model(n, n, source_photo_z=lensing.PhotoZModes(Z, modes), lens_photo_z="stretch")
    params = {"u_source_1": 0.3, "u_source_2": -0.2, "stretch_lens_1": 0.7, "stretch_lens_2": 1.6}
    actual = model(PLANCK.as_dict() | params | {"dz_lens_2": 0.05})
    lenses = compute_gaussians(np.array([[0.07], [0.16]]), MEANS + np.array([[0], [0.05]]))
    expected = compute_from_tables(n + 0.3 * modes[0] - 0.2 * modes[1], lenses)
    assert_vectors_close(actual, expected, 1e-3)
    assert "dz_source_1" not in model.ranges
    with pytest.raises(OutOfRangeError, match="stretch_lens_1 = 3"):
        model(PLANCK.as_dict() | {"stretch_lens_1": 3.0})


def test_gradients_by_a_traced_table_match_finite_differences_under_vmap():
    def compute_sum(width):
        n = compute_gaussians(width, xp=jnp)
        return compute_from_tables(n, n) @ weights

    weights, widths = 1 / np.abs(compute_from_tables(*[compute_gaussians(0.2)] * 2)), [0.08, 0.15]
    slopes = jax.jit(jax.vmap(jax.grad(compute_sum)))(np.array(widths))
    stencil = {-2: 1, -1: -8, 1: 8, 2: -1}
    expected = [
        sum(y * compute_sum(x + 4e-3 * i) for i, y in stencil.items()) / 0.048 for x in widths
    ]
    np.testing.assert_allclose(slopes, expected, rtol=5e-3)


@pytest.mark.parametrize(
    "n",
    [compute_gaussians() - 1, 1.0 * (np.abs(Z - MEANS) < 0.1), compute_gaussians() * np.nan],
    ids=["negative", "unresolved", "nan"],
)
def test_an_invalid_traced_table_gives_nan(n):
    assert np.isnan(compute_from_tables(compute_gaussians(), n)).all()


class ScaledAlignments(lensing.Alignments):
    def get_parameters(self):
        return (Parameter("strength", (-3, 3), label="S"),)

    def compute_amplitude(self, tables, params):
        return params["strength"] * ((1 + tables.z) / 1.62) ** 2


class DoubledBias(lensing.GalaxyBias):
    factor: float = 2.0

    def get_parameters(self):
        return self.declare_per_bin(Parameter("half_bias", (0, 3), 0.5))

    def compute_bias(self, tables, params):
        return self.factor * self.get_per_bin(params, "half_bias")


def test_users_components_equal_the_built_in_ones_and_survive_pickle():
    n, params = compute_gaussians(), PLANCK.as_dict()
    own = create_model(n, n, alignments=ScaledAlignments(), bias=DoubledBias())
    own = pickle.loads(pickle.dumps(own))
    assert own.labels["strength"] == "S"
    assert not {"A_IA", "b_1"} & own.ranges.keys()
    with pytest.raises(ValueError, match="strength"):
        own(params)
    expected = create_model(n, n)(params | {"A_IA": 1.5, "eta_IA": 2.0, "b_2": 1.8})
    assert_vectors_close(own(params | {"strength": 1.5, "half_bias_2": 0.9}), expected, 1e-4)


def test_a_config_names_components_by_import_path(tmp_path):
    (tmp_path / "run.yaml").write_text("""
likelihoods:
  - type: two_point
    survey: lsst_y1
    probes: [gamma_t]
    nonlinear: linear
    alignments: tests.lensing.test_components:ScaledAlignments
    bias: {type: "tests.lensing.test_components:DoubledBias", factor: 3.0}
    source_photo_z: stretch
fiducial: {strength: 1.0}
parameters:
  {Omega_m: 0.3, Omega_b: 0.05, h: 0.7, n_s: 0.96, ln10As: 3.0, strength: {min: 0, max: 2},
   stretch_source_1: {mean: 1, std: 0.05, min: 0.5, max: 2}}
""")
    analysis = load_analysis(tmp_path / "run.yaml")
    assert analysis.posterior.likelihoods[0].model.bias.factor == 3
    assert analysis.fiducial["stretch_source_1"] == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"alignments": "NLA2"}, ValueError, "nla"),
        ({"alignments": ScaledAlignments}, TypeError, "an instance of a subclass of Alignments"),
        ({"bias": ScaledAlignments()}, TypeError, "GalaxyBias"),
        ({"lens_photo_z": lensing.PhotoZModes(Z, np.ones((1, 3, 201)))}, ValueError, "has 2 bins"),
    ],
)
def test_a_wrong_component_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        create_model(compute_gaussians(), compute_gaussians(), **options)
