from dataclasses import replace

import numpy as np
import pytest

from jaxemu import cosmology
from jaxemu.lensing.projection.tidal_spectra import tidal_spectra
from jaxemu.lensing.statistics.base import compute_shear_factor
from tests.cosmologies import FIDUCIAL, PLANCK, ccl_twin
from tests.lensing.small import MODEL, SURVEY, Z

TATT = replace(MODEL, alignments="tatt", nonlinear="linear", limber=True)
NLA = replace(TATT, alignments="nla")
fastpt = pytest.importorskip("fastpt")


def test_one_loop_spectra_match_fast_pt():
    k = np.geomspace(1e-5, 1e4, 700)
    power, solver = (
        np.asarray(cosmology.linear_power(PLANCK, k, 0.0), float),
        fastpt.FASTPT(k, n_pad=350),
    )
    (a, c, wwE, wwB), (ttE, ttB) = (
        solver.IA_ta(power, C_window=0.75),
        solver.IA_tt(power, C_window=0.75),
    )
    a2, b2, wtE, wtB = solver.IA_mix(power, C_window=0.75)
    inside = (k > 0.02) & (k < 10)
    expected = np.array([a + c, a2 + b2, wwE, wtE, ttE, wwB, wtB, ttB])[:, inside]
    error = np.abs(tidal_spectra(PLANCK, np.log(k[inside])) - expected) / expected[2]
    wiggly = (k[inside] > 0.06) & (
        k[inside] < 0.5
    )  # The grid in k is too coarse for baryon wiggles.
    assert error[:, ~wiggly].max() < 0.005
    assert error[2:].max() < 0.002
    assert error.max() < 0.07


@pytest.mark.parametrize("w0", [-0.7, -1.0, -1.3])
def test_it_is_nla_by_default_and_matches_ccl_beyond(w0):
    import pyccl as ccl

    params = FIDUCIAL | {"m_nu": 0.0, "w0": w0, "eta_IA": 1.0}
    np.testing.assert_allclose(TATT(params), NLA(params), rtol=1e-5)
    twin = ccl_twin(PLANCK.replace(m_nu=0.0, w0=w0), nonlinear_model="halofit")
    z = np.linspace(0, 6, 200)
    stretch = (1 + z) / 1.62
    c1, c_delta, c2 = ccl.nl_pt.translate_IA_norm(
        twin, z=z, a1=stretch, a1delta=1.5 * stretch, a2=-2 / stretch
    )
    shapes = ccl.nl_pt.PTIntrinsicAlignmentTracer(c1=(z, c1), c2=(z, c2), cdelta=(z, c_delta))
    loops = ccl.nl_pt.EulerianPTCalculator(
        with_IA=True,
        cosmo=twin,
        b1_pk_kind="linear",
        log10k_max=3,
        nk_per_decade=26,
        a_arr=np.linspace(1 / 7, 1, 40),
    )
    GI = loops.get_biased_pk2d(ccl.nl_pt.PTMatterTracer(), tracer2=shapes)
    EE, BB = (loops.get_biased_pk2d(shapes, return_ia_bb=x) for x in (False, True))
    n, ell = (Z, SURVEY.sources.n[0]), np.geomspace(2, 1e5, 1000)
    shear = ccl.WeakLensingTracer(twin, dndz=n)
    aligned = ccl.WeakLensingTracer(
        twin, dndz=n, has_shear=False, ia_bias=(Z, np.ones_like(Z)), use_A_ia=False
    )
    GG = ccl.angular_cl(twin, shear, shear, ell, p_of_k_a=twin.get_linear_power())
    E = (
        GG
        + 2 * twin.angular_cl(shear, aligned, ell, p_of_k_a=GI)
        + twin.angular_cl(aligned, aligned, ell, p_of_k_a=EE)
    )
    B = twin.angular_cl(aligned, aligned, ell, p_of_k_a=BB)
    found = TATT(params | {"A2_IA": -2.0, "eta2_IA": -1.0, "b_TA": 1.5})
    nodes = np.exp(TATT.grids.multipoles.nodes) - 0.5
    for probe, spectrum in (("xi_plus", E + B), ("xi_minus", E - B)):
        expected = TATT.transforms[probe] @ (
            np.interp(nodes, ell, spectrum, right=0)
            / compute_shear_factor(np.maximum(nodes, 2)) ** 2
        )
        np.testing.assert_allclose(SURVEY.select(found, probe, 1, 1), expected, rtol=0.005)
