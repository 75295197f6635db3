from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import cumulative_simpson
from scipy.interpolate import CubicSpline

from jaxemu import OutOfRangeError, cosmology, halos
from jaxemu.halos.bias import tinker10_bias
from jaxemu.halos.overdensity import MassDefinition
from jaxemu.halos.peaks import Peaks
from tests.cosmologies import PLANCK, ccl_twin, whole_range_batch
from tests.halos.clusters import PARAMS
from tests.numbers import approx

C = PLANCK.replace(m_nu=0.0)
M, Z = np.array([1e12, 1e13, 1e14, 3e14]), np.array([0.0, 0.5, 1.0])
DEFAULT_500C = halos.mass_function(mass_definition="500c")


def create_tinker08(mass_definition):
    return halos.mass_function("tinker08", mass_definition=mass_definition)


# CCL interpolates Tinker's table linearly, so only the tabulated overdensities agree closely.
@pytest.mark.parametrize(
    ("definition", "z", "tolerance"),
    [("800m", Z, 2e-3), ("500m", Z, 0.02), ("500c", Z, 0.02), ("2500c", Z + 1.1, 0.05)],
)
def test_tinker08_matches_ccl(definition, z, tolerance):
    twin = ccl_twin(C)
    import pyccl

    reference = pyccl.halos.MassFuncTinker08(mass_def=definition)
    masses = M / 10 if definition == "2500c" else M
    expected = np.array([reference(twin, masses / C.h, a) for a in 1 / (1 + z)])
    actual = create_tinker08(definition).dndlnM(C, masses, z) * np.log(10) * C.h**3
    np.testing.assert_allclose(actual, expected, rtol=tolerance)


def test_tinker08_multiplicity_matches_colossus():
    from colossus.cosmology.cosmology import setCosmology
    from colossus.lss.mass_function import modelTinker08

    parameters = {"H0": 100 * C.h, "Om0": C.Omega_m, "Ob0": C.Omega_b, "ns": C.n_s, "sigma8": 0.8}
    setCosmology("own", {"flat": True, **parameters}, persistence="")
    nu = np.array([1.0, 2.0, 3.0])
    expected = [modelTinker08(1.686 / nu, z, "500c") for z in Z]
    np.testing.assert_allclose(create_tinker08("500c").multiplicity(C, nu, Z), expected, rtol=0.025)


def test_bias_matches_ccl():
    twin = ccl_twin(C)
    import pyccl

    reference = pyccl.halos.HaloBiasTinker10(mass_def="500c")
    expected = [reference(twin, M / C.h, a) for a in 1 / (1 + Z)]
    np.testing.assert_allclose(halos.halo_bias(C, M, Z, mass_definition="500c"), expected, 1e-3)


def test_default_matches_cumulative_abundance_matching():
    masses = np.geomspace(1e11, 1e16, 501)
    log_M, compared = np.log(masses), np.array([100, 200, 300, 350])

    @jax.jit
    def compute_log_abundances(c):
        functions = DEFAULT_500C, DEFAULT_500C.original, *map(create_tinker08, ("500c", "200m"))
        return [hmf._compute_log_abundance(c, log_M, Z)[0] for hmf in functions]

    density = np.exp(np.array(compute_log_abundances(C), float))
    log_cumulative = np.log(cumulative_simpson(density[..., ::-1], x=-log_M[::-1])[..., ::-1])
    for actual, original, tinker_500c, tinker_200m in log_cumulative.swapaxes(0, 1):
        expected = CubicSpline(-tinker_200m, original)(-tinker_500c[compared])
        np.testing.assert_allclose(actual[compared], expected, atol=3e-3)


def test_matching_is_continuous_at_200m():
    matched = halos.mass_function("aemulus-2019", mass_definition="200.01m")
    assert matched.dndlnM(C, M, Z) == approx(matched.original.dndlnM(C, M, Z), rel=1e-3)


def test_error_covers_the_difference_from_an_independent_fit():
    twin = ccl_twin(C)
    import pyccl

    reference = pyccl.halos.MassFuncBocquet16(mass_def="500c", hydro=False)
    expected = np.array([reference(twin, M / C.h, a) for a in 1 / (1 + Z)]) / np.log(10) / C.h**3
    chi = np.log(DEFAULT_500C.dndlnM(C, M, Z) / expected) / DEFAULT_500C.fractional_error(C, M, Z)
    assert 0.5 < np.sqrt(np.mean(chi**2)) < 1.5


def test_derivative_is_smooth_across_a_tabulated_overdensity(float64):
    table = Peaks(np.array([[-0.5]]), None, None, None)

    def compute_log_multiplicity(Omega_m):
        c = C.replace(Omega_m=Omega_m)
        return create_tinker08("500c").log_multiplicity(c, table, np.zeros((1, 1)))[0, 0]

    Omega_m = 500 / 1600 + 1e-5 * np.array([-3, -1, 1, 3])
    values, derivatives = jax.jit(jax.vmap(jax.value_and_grad(compute_log_multiplicity)))(Omega_m)
    assert derivatives[1] == approx((values[2] - values[0]) / 4e-5, rel=1e-5)
    assert np.diff(derivatives)[1] == approx(np.diff(derivatives)[0], rel=0.02)


def test_matched_abundance_is_finite_and_decreasing_over_the_whole_range():
    hmf, masses = halos.mass_function(mass_definition="3200m"), np.geomspace(1e6, 1e16, 11)
    logs = jax.vmap(lambda c: hmf.log_dndlnM(c, masses, [0.0, 3.0, 10.0]))(whole_range_batch())
    is_supported = np.isfinite(jax.vmap(cosmology.sigma8)(whole_range_batch()))
    assert is_supported.sum() > 100
    assert (np.diff(logs[is_supported]) < 0).all()


def test_sample_variance_uses_the_bias_of_the_mass_definition():
    survey = halos.ClusterSurvey(5000, [0.49, 0.51], [35, 36])
    params = PARAMS | {"mor_scatter": 0.05}
    model = halos.ClusterCounts(survey, create_tinker08("200m"))
    other = replace(model, mass_function=create_tinker08("1600m"))
    params = model.complete(params)
    mass = 3e14 * (35.5 / np.exp(3.6)) ** (1 / 0.75)
    nu, z = np.full((1, 1), halos.peak_height(PLANCK, mass, 0.5)), np.array([0.5])
    biases = [tinker10_bias(PLANCK, nu, z, x)[0, 0] for x in ("1600m", "200m")]
    variances = jax.jit(lambda p: [x.sample_variance(p)[0, 0] for x in (other, model)])(params)
    assert biases[0] / biases[1] > 1.2
    assert variances[0] / variances[1] == approx((biases[0] / biases[1]) ** 2, rel=0.01)


def test_overdensity_outside_the_table_is_refused():
    low_density = C.replace(Omega_m=0.15, Omega_b=0.03)
    message = r"'500c' relative to the mean density = 3333.* \[200, 3200\]"
    for function in (DEFAULT_500C.dndlnM, create_tinker08("500c").dndlnM):
        with pytest.raises(OutOfRangeError, match=message):
            function(low_density, M, Z)
    with pytest.raises(OutOfRangeError, match=message):
        halos.halo_bias(low_density, M, Z, mass_definition="500c")
    assert np.isnan(jax.jit(create_tinker08("500c").dndlnM)(low_density, M, Z)).all()


@pytest.mark.parametrize(
    ("name", "definition", "message"),
    [
        ("aemulus", "vir", "'vir' must be an overdensity"),
        ("tinker08", 500, "500 must be an overdensity"),
        ("tinker08", "180m", "'180m' is outside the range"),
        ("aemulus-2019", "5000c", "'5000c' is outside the range"),
        ("tinker10", "500c", "cannot give '500c'"),
    ],
)
def test_unsupported_definition_is_refused(name, definition, message):
    with pytest.raises(ValueError, match=message):
        halos.mass_function(name, mass_definition=definition)


@given(st.integers(200, 3200), st.sampled_from(["", ".0", ".5"]), st.sampled_from("mbcMBC"))
def test_canonical_name_parses_to_the_same_definition(number, decimals, suffix):
    definition = MassDefinition.from_name(f"{min(number, 3199)}{decimals}{suffix}")
    assert MassDefinition.from_name(definition.name) == definition
    assert definition.is_critical == (suffix in "cC")
