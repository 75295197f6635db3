from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from jaxemu import cosmology, lensing
from jaxemu.cosmology.constants import HUBBLE_DISTANCE
from tests.cosmologies import PLANCK
from tests.lensing.lsst import authors_survey, cocoa_fiducial, cocoa_params, cosmolike_model
from tests.numbers import approx
from tests.references import cocoa, delta_chi2


@pytest.mark.parametrize(
    ("group", "nonlinear", "median"),
    [("ee2", "ee2", 0.1), ("split_ee2", "ee2", 0.1), ("halofit", "halofit", 0.3)],
)
def test_vectors_from_parameters(group, nonlinear, median, either_precision):
    # Every group is padded to seven rows, so that those of one model share its compiled code.
    params = {name: np.resize(x, 7) if np.ndim(x) else x for name, x in cocoa_params(group).items()}
    expected = cocoa(f"{group}/dv")
    errors = delta_chi2(np.asarray(cosmolike_model(nonlinear)(params))[: len(expected)], expected)
    assert np.median(errors) <= median
    assert errors.max() <= 1


def test_vector_from_cosmolikes_own_tables(either_precision):
    model = cosmolike_model("linear")
    k, z = 10 ** cocoa("fiducial_inputs/log10k"), cocoa("fiducial_inputs/z")
    table = cosmology.TabulatedPower.from_arrays(k, z, np.exp(cocoa("fiducial_inputs/lnP_ee2")))
    c = PLANCK.replace(N_eff=3.046, power=table)
    chi, fine = (
        CubicSpline(cocoa("fiducial_inputs/z_chi"), cocoa("fiducial_inputs/chi")),
        model.grids.kernel_redshifts.nodes,
    )
    np.testing.assert_allclose(cosmology.comoving_distance(c, fine[1:]), chi(fine[1:]), rtol=1e-5)
    np.testing.assert_allclose(
        HUBBLE_DISTANCE / cosmology.hubble_ratio(c, fine), chi(fine, 1), rtol=1e-4
    )
    nuisance = {name: x for name, x in cocoa_fiducial().items() if name in model.survey.fiducial}
    assert delta_chi2(model.from_cosmology(c, nuisance), cocoa("ee2/dv")[0]) <= 0.01


def test_angular_spectra():
    ell = cocoa("fiducial_ee2_extras/ell")
    inside = (ell >= 2) & (ell <= 1e4)
    spectra = cosmolike_model().spectra(cocoa_fiducial(), ell[inside])
    shear, cross, galaxy = (
        cocoa(f"fiducial_ee2_extras/{name}")[inside].T for name in ("C_ss", "C_gs", "C_gg")
    )
    upper = np.triu_indices(5)
    np.testing.assert_allclose(spectra["shear"][upper], shear.swapaxes(0, 1)[upper], rtol=5e-3)
    np.testing.assert_allclose(spectra["galaxy_shear"][0, 2:], cross[2:, 0], rtol=5e-3)
    np.testing.assert_allclose(np.diagonal(spectra["galaxy"]).T, galaxy, rtol=5e-3)


def test_clustering_beyond_limber():
    vector = cosmolike_model(limber=False)(cocoa_params("ee2"))[0]
    assert delta_chi2(vector, cocoa("fiducial_ee2_extras/dv_nonlimber_rsd")) <= 0.5
    assert delta_chi2(vector, cocoa("ee2/dv")[0]) == approx(104, rel=0.03)


def test_the_textbook_convention_drops_cosmolikes_factor():
    model, params = cosmolike_model(), cocoa_fiducial()
    assert delta_chi2(model(params), replace(model, convention="textbook")(params)) == approx(
        0.14, abs=0.01
    )


@pytest.mark.parametrize(
    ("limber", "convention"), [(True, "cosmolike"), (False, "cosmolike"), (False, "textbook")]
)
def test_doubling_every_grid_changes_nothing(limber, convention):
    params = cocoa_params("ee2")
    models = (cosmolike_model(accuracy=x, limber=limber, convention=convention) for x in (1.0, 2.0))
    assert delta_chi2(*(model(params) for model in models)).max() < 0.01


def test_precisions_and_batches_agree():
    model, params = cosmolike_model(), cocoa_params("ee2")
    batch = model(params)
    assert delta_chi2(batch[0], model(cocoa_fiducial())) < 1e-3
    with jax.enable_x64():
        assert delta_chi2(batch, model(params)).max() < 1e-3


def test_the_built_in_survey_matches_the_authors_files():
    built_in, params = lensing.Survey.lsst_y1(), cocoa_fiducial()
    assert (
        delta_chi2(replace(cosmolike_model(), survey=built_in)(params), cosmolike_model()(params))
        <= 0.1
    )
    np.testing.assert_array_equal(built_in.mask, authors_survey().mask)


def test_the_vector_as_the_authors_ran_it():
    coefficients = [-0.898, -0.659, -0.403, -0.0704, 0.416]
    model = replace(cosmolike_model(limber=False), magnification=coefficients)
    plain, split = cocoa_params("ee2"), cocoa_params("split_ee2")
    params = {name: np.append(x, split[name]) if np.ndim(x) else x for name, x in plain.items()}
    expected = np.vstack([cocoa("ee2/dv_as_run"), cocoa("split_ee2/dv_as_run")])
    vectors = np.asarray(model(params))
    assert delta_chi2(vectors, expected).max() <= 0.5
    without_w = np.where(np.arange(1560) < 1430, vectors, expected)
    assert delta_chi2(without_w, expected).max() <= 0.1
    with pytest.raises(ValueError, match="each of 5 lens bins"):
        replace(model, magnification=[1.0])
