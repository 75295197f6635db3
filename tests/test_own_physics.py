"""The examples of docs/own_physics.md, each run by itself."""

import re

import numpy as np
import pytest

from jaxemu import inference, lensing
from tests.cosmologies import ccl_twin
from tests.numbers import approx
from tests.references import ROOT
from tests.snippets import run_snippet

EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/own_physics.md").read_text(), re.DOTALL)


def run_example(keyword):
    (source,) = [source for source in EXAMPLES if keyword in source]
    return run_snippet(source)


def test_each_example_has_under_25_lines():
    assert len(EXAMPLES) == 6
    assert max(len(source.splitlines()) for source in EXAMPLES) < 25


def test_nuts_recovers_a_width_and_a_users_alignments():
    namespace = run_example("inference.sample").namespace
    summary = namespace["chains"].summary()
    assert summary["divergences"] == 0
    for name, truth in namespace["truth"].items():
        posterior = summary["parameters"][name]
        assert posterior["mean"] == approx(truth, abs=0.2 * posterior["std"])
        assert posterior["std"] < 0.25  # Each prior's is wider.


def test_modified_growth_reaches_lensing_and_bao():
    result = run_example("CosmologyModifier")
    (shear, bao), fixed = result.namespace["modified"], result.namespace["fixed"]
    standard_shear, standard_bao = result.namespace["standard"]
    modified, same_expansion = fixed | {"mu0": 0.2}, fixed | {"w0": -0.95}
    assert bao.model(modified) == approx(standard_bao.model(same_expansion), rel=1e-5)
    ratio = shear.model(modified) / standard_shear.model(same_expansion)
    assert 1.005 < np.median(ratio) < 1.05  # Growth rises by about 1%.
    assert 0.05 < result.find_value("inference.fisher") < 0.2  # The prior's is 0.29.


def test_galaxies_with_cmb_lensing_match_ccl():
    ccl = pytest.importorskip("pyccl")
    namespace = run_example("CMBLensing").namespace
    twin, z = ccl_twin(namespace["c"], nonlinear_model="halofit"), namespace["z"]
    galaxies = ccl.NumberCountsTracer(
        twin,
        has_rsd=False,
        dndz=(z, namespace["redshifts"].n[0]),
        bias=(z, 1.8 + 0 * z),
        mag_bias=(z, (0.5 + 2) / 5 + 0 * z),
    )
    cmb = ccl.CMBLensingTracer(twin, z_source=1090, n_samples=1000)
    expected = twin.angular_cl(galaxies, cmb, namespace["ell"])
    np.testing.assert_allclose(namespace["spectra"][0, 0], expected, rtol=3e-3)


def test_mock_fits_scatter_as_the_fisher_matrix_predicts():
    namespace = run_example("fit_least_squares").namespace
    fits, posterior = namespace["fits"], namespace["posterior"]
    assert fits.converged.sum() == 1000
    error = inference.fisher(posterior, namespace["truth"]).errors["Omega_m"]
    assert fits.params["Omega_m"].std() == approx(error, rel=0.07)
    assert fits.params["Omega_m"].mean() == approx(0.3166, abs=0.1 * error)
    assert fits.chi2.mean() == approx(namespace["likelihood"].mask.sum() - 2, abs=4)


def test_gradient_by_the_bin_edges_matches_finite_differences():
    result = run_example("figure_of_merit")
    differentiate, edges = result.namespace["differentiate"], np.array([0.2, 0.6, 1.6])
    gradient = differentiate(edges)[1]
    for step, slope in zip(0.01 * np.eye(3), gradient, strict=True):
        expected = (differentiate(edges + step)[0] - differentiate(edges - step)[0]) / 0.02
        assert slope == approx(expected, abs=0.005 * float(np.abs(gradient).max()))


def test_the_users_tracer_has_a_kernel_of_unit_area():
    shell, z = run_example("class Shell").namespace["Shell"](), np.linspace(0, 2, 201)
    tables = lensing.RadialTables(z, z, z, np.ones_like(z), z, None, None)
    (term,) = shell.compute_kernel_terms(tables, {})
    assert np.trapezoid(term.kernel, z) == approx(1, rel=1e-4)
