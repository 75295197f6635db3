"""Integers of every type give the same results as floats."""

from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxemu import OutOfRangeError, cosmology, halos, lensing, likelihoods
from jaxemu._core.numerics import as_float
from jaxemu._core.packing import Packed
from jaxemu._core.ranges import Limit, jit_with_range_checks
from tests.cosmologies import FIDUCIAL, PLANCK
from tests.halos.clusters import MODEL, SURVEY
from tests.numbers import approx
from tests.toys import Line

DTYPES = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)] + [np.dtype(">i8")]
MASSES, REDSHIFTS, SCALES = [10**13, 10**14], [0, 1], [1, 5]
TINKER, AEMULUS = halos.mass_function("tinker08"), halos.mass_function()

# The arguments that follow the cosmology.
CALLS = {
    cosmology.angular_diameter_distance: [REDSHIFTS],
    cosmology.comoving_distance: [REDSHIFTS],
    cosmology.comoving_volume: [REDSHIFTS],
    cosmology.comoving_volume_element: [REDSHIFTS],
    cosmology.growth_factor: [REDSHIFTS],
    cosmology.growth_rate: [REDSHIFTS],
    cosmology.hubble_ratio: [REDSHIFTS],
    cosmology.luminosity_distance: [REDSHIFTS],
    cosmology.linear_power: [SCALES, REDSHIFTS],
    cosmology.nonlinear_power: [SCALES, REDSHIFTS],
    cosmology.sigma_R: [[8, 100], REDSHIFTS],
    cosmology.cmb_spectra: [0.06, [100, 2000]],
    halos.concentration: [MASSES, REDSHIFTS],
    halos.convert_mass: [MASSES, REDSHIFTS],
    halos.halo_bias: [MASSES, REDSHIFTS],
    halos.nfw_transform: [SCALES, MASSES, REDSHIFTS],
    halos.peak_height: [MASSES, REDSHIFTS],
    halos.sigma_M: [MASSES, REDSHIFTS],
    TINKER.dndlnM: [MASSES, REDSHIFTS],
    TINKER.log_dndlnM: [MASSES, REDSHIFTS],
    TINKER.multiplicity: [[1, 2], REDSHIFTS],
    TINKER.number_density: [MASSES, [10**14, 10**15], REDSHIFTS],
    AEMULUS.fractional_error: [MASSES, REDSHIFTS],
    AEMULUS.error_modes: [MASSES, REDSHIFTS],
}
OPTIONS = {halos.convert_mass: {"given": "200m", "wanted": "500c"}}


def cast_if_representable(values, dtype):
    fits = np.iinfo(dtype).min <= np.min(values) and np.max(values) <= np.iinfo(dtype).max
    return np.array(values, dtype if fits else np.int64)


def cast_to_jax(values):
    return jnp.array(values, int if max(values) < 2**31 else float)


ARRAY_CONVERTERS = [list, tuple, cast_to_jax, partial(np.array, dtype=object)]
ARRAY_CONVERTERS += [partial(cast_if_representable, dtype=dtype) for dtype in DTYPES]


def call_with(function, convert):
    args = [convert(x) if isinstance(x, list) else x for x in CALLS[function]]
    return function(PLANCK, *args, **OPTIONS.get(function, {}))


class InterceptedCallError(Exception):
    """Carries the arguments that compiled code was about to receive."""


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_compiled_code_receives_integer_arrays_as_floats(function, monkeypatch):
    """Equal arguments give equal results, so this need not compile each function."""

    def intercept(tree):
        raise InterceptedCallError(Packed.of(tree))

    def capture_arguments(convert):
        with pytest.raises(InterceptedCallError) as call:
            call_with(function, convert)
        return jax.tree.map(jnp.asarray, call.value.args[0])

    monkeypatch.setattr("jaxemu._core.ranges.Packed", SimpleNamespace(of=intercept))
    expected = capture_arguments(partial(np.array, dtype=float))
    for convert in ARRAY_CONVERTERS:
        assert_equal = partial(np.testing.assert_array_equal, strict=True)
        jax.tree.map(assert_equal, capture_arguments(convert), expected)


def test_integer_masses_give_the_abundance_of_float_masses():
    expected = call_with(TINKER.dndlnM, partial(np.array, dtype=float))
    assert expected[0, 0] == approx(5.4e-4, rel=0.05)
    for convert in ARRAY_CONVERTERS:
        np.testing.assert_array_equal(call_with(TINKER.dndlnM, convert), expected)


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_dict_in_place_of_a_cosmology_says_what_to_call(function):
    with pytest.raises(TypeError, match="from_params"):
        function(FIDUCIAL, *CALLS[function], **OPTIONS.get(function, {}))


@given(value=st.integers(-(10**30), 10**30) | st.integers(0, 127), length=st.sampled_from([1, 200]))
def test_guarded_converts_every_integer_type(value, length, either_precision):
    expected = approx(float(value), rel=1e-6)
    scalars = [
        value,
        *(d.type(value) for d in DTYPES if np.iinfo(d).min <= value <= np.iinfo(d).max),
    ]
    for scalar in scalars:
        for argument in (scalar, np.array(scalar), np.full(length, scalar), [scalar] * length):
            assert np.ravel(return_argument(argument))[0] == expected
            assert np.ravel(as_float(argument))[0] == expected


@jit_with_range_checks(lambda x: [Limit("x", x)])
def return_argument(x):
    return x


def test_integers_under_jit():
    scale = jax.jit(lambda factor: return_argument(np.array(MASSES)) * return_argument(factor))
    assert scale(np.array([1, 2], np.int8)) == approx([1e13, 2e14])


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap])
def test_masses_that_jax_has_truncated_are_refused(transform):
    with pytest.raises(TypeError, match="M is traced as int32"):
        jax.eval_shape(transform(lambda M: TINKER.dndlnM(PLANCK, M, REDSHIFTS)), np.array(MASSES))


def test_range_error_reports_the_untruncated_value():
    with pytest.raises(OutOfRangeError, match=r"M = 1e\+20"):
        TINKER.dndlnM(PLANCK, [10**13, 10**20], REDSHIFTS)
    subtract = jit_with_range_checks(lambda low, high: [Limit("width", high - low, 0)])(
        lambda low, high: high - low
    )
    with pytest.raises(OutOfRangeError, match=r"width = -9e\+13"):
        subtract(*np.array([MASSES, MASSES[::-1]], np.uint64))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_constructors_and_models_accept_integers(dtype):
    def cast(values):
        return cast_if_representable(values, dtype)[()]

    shape = {name: value for name, value in FIDUCIAL.items() if name != "ln10As"}
    c = cosmology.from_params(shape | {"A_s_1e9": cast(20), "n_s": cast(1), "m_nu": cast([0, 1])})
    assert c.ln10As == approx(np.full(2, np.log(200)), rel=1e-6)
    assert all(value.dtype.kind == "f" for value in c.as_dict().values())
    assert Line()({"slope": cast([1, 2])})[1] == approx(2 * Line.x)
    assert likelihoods.bbn(cast(1), cast(100)).covariance == 1e4
    counts = halos.ClusterCounts(SURVEY, MODEL.mass_function, pivot_mass=cast(3 * 10**14))
    assert type(counts.pivot_mass) is float
    survey = lensing.Survey(
        sources=lensing.RedshiftBins(cast([0, 1, 2, 3, 4]), cast([0, 100, 120, 100, 0])),
        theta_edges=cast([10, 100]),
        area_deg2=cast(120),
    )
    assert survey.theta == approx([2 / 3 * 999000 / 9900])
    assert survey.area_deg2**2 == 14400
