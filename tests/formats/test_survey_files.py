import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxemu import interop, lensing, likelihoods
from jaxemu.config.survey import SurveySection
from tests.lensing.mixed import LENSES, MIXED_SURVEY, REAL_SPACE
from tests.lensing.small import SURVEY
from tests.numbers import approx
from tests.references import data

fits, sacc = pytest.importorskip("astropy.io.fits"), pytest.importorskip("sacc")

RNG = np.random.default_rng(0)
_LOGARITHMIC = SURVEY.replace(
    theta_edges=np.geomspace(4, 200, 6),
    sources=lensing.RedshiftBins(SURVEY.sources.z[1:], SURVEY.sources.n[:, 1:]),
)
_SIZE = _LOGARITHMIC.layout.size
OWN = _LOGARITHMIC.replace(
    data=RNG.normal(size=_SIZE),
    covariance=np.cov(RNG.normal(size=(_SIZE, 500))),
    mask=RNG.random(_SIZE) > 0.3,
)


@cache
def load_public_survey(name):
    data("wl_des_y3_official")
    return interop.public_survey(name)


def find_kids_file():
    return next(data("wl_kids1000").glob("**/*.fits"))


@pytest.mark.parametrize(
    ("name", "kept", "ends"),
    [
        ("kids1000", [135, 90], (0.5, 300)),
        ("des_y3", [166, 61], (2.5, 250)),
        ("des_y3_optimised", [184, 89], (2.5, 250)),
        ("des_y1", [167, 60, 176, 54], (3.96, 250)),
    ],
)
def test_public_surveys_have_their_published_cuts(name, kept, ends):
    survey = load_public_survey(name)
    assert [survey.select(survey.kept, probe).sum() for probe in survey.probes] == kept
    assert survey.covariance.max() < 1
    assert survey.theta_edges[:: len(survey.theta)] == approx(ends, rel=4e-3)


@pytest.mark.parametrize("name", ["des_y3", "des_y3_optimised"])
def test_des_y3_is_the_shear_of_the_published_3x2pt_file(name):
    survey = load_public_survey(name)
    with fits.open(next(data("wl_des_y3_official").glob("**/*.fits"))) as file:
        expected = np.append(file["xip"].data["VALUE"], file["xim"].data["VALUE"])
        np.testing.assert_array_equal(survey.data, expected)
        np.testing.assert_allclose(survey.covariance, file["COVMAT"].data[:400, :400], atol=1e-22)
    assert survey.lenses is None


def test_des_y1_is_fitted_as_well_as_in_its_paper():
    survey, bias = load_public_survey("des_y1"), [1.42, 1.65, 1.6, 1.92, 2.0]
    params = {"Omega_m": 0.267, "S8": 0.78, "Omega_b": 0.048, "h": 0.72, "n_s": 0.97, "A_IA": 0.45}
    params |= dict(zip(survey.names("b"), bias, strict=True)) | dict.fromkeys(
        survey.names("m"), 0.012
    )
    likelihood = likelihoods.TwoPointLikelihood(
        lensing.TwoPointModel(survey, nonlinear="halofit", limber=True)
    )
    assert 480 < 2 * (likelihood.log_normalisation - likelihood(params)) < 560
    other = interop.read_survey(data("wl_des_y1_sacc/tests/sacc_data.hdf5"))
    np.testing.assert_array_equal(other.data, survey.data)


@pytest.mark.parametrize("name", ["own.fits", "own.hdf5", "own.dataset"])
def test_a_written_survey_reads_back(tmp_path, name):
    write = interop.write_cosmolike if name.endswith("dataset") else interop.write_sacc
    write(OWN, tmp_path / name)
    actual, z = interop.read_survey(tmp_path / name), np.linspace(0.05, 1.9, 30)
    is_written = OWN.kept | name.endswith("dataset")
    np.testing.assert_array_equal(actual.kept, OWN.kept[is_written])
    assert actual.layout.coordinates == approx(OWN.layout.coordinates[is_written])
    assert actual.theta_edges == approx(OWN.theta_edges)
    assert actual.chi2(actual.data) == approx(OWN.chi2(OWN.data))
    assert actual.sources(z) == approx(OWN.sources(z), abs=1e-6)
    assert actual.lenses(z) == approx(OWN.lenses(z), abs=1e-6)
    with pytest.raises(FileExistsError):
        write(OWN, tmp_path / name)


def test_a_config_passes_ggl_exclude_to_a_dataset(tmp_path):
    interop.write_cosmolike(OWN.replace(covariance=None, mask=None), tmp_path / "own.dataset")
    is_listed = ~np.isin(np.arange(_SIZE), OWN.layout.indices("gamma_t", 2, 1))
    for name, values in {"data": OWN.data[is_listed], "mask": is_listed[is_listed]}.items():
        np.savetxt(tmp_path / f"own_{name}.txt", np.c_[range(len(values)), values])
    survey = SurveySection(file="own.dataset", ggl_exclude=[[1, 0]]).build(tmp_path)
    assert (2, 1) not in survey.layout.pairs("gamma_t")
    np.testing.assert_array_equal(survey.kept, is_listed[is_listed])
    np.testing.assert_array_equal(survey.data, OWN.data[is_listed])


def test_des_y1_has_only_the_points_of_its_file():
    survey = load_public_survey("des_y1")
    assert survey.layout.size == survey.kept.sum() == 457
    # Release 0.3.0 gives this for its padded vector of 810 entries.
    assert survey.chi2(survey.data) == approx(2242.55142874, rel=1e-9)


def attach_random_data(survey):
    size = survey.layout.size
    return survey.replace(
        data=RNG.normal(size=size), covariance=np.cov(RNG.normal(size=(size, 99)))
    )


def test_sacc_keeps_each_pairs_binning_and_lens_cross_correlations(tmp_path):
    expected = attach_random_data(OWN.replace(observables=REAL_SPACE))
    interop.write_sacc(expected, tmp_path / "own.fits")
    actual = interop.read_sacc(tmp_path / "own.fits")
    assert actual.layout.pairs("w") == [(1, 1), (1, 2)]
    for name in ("block_sizes", "coordinates"):
        assert getattr(actual.layout, name) == approx(getattr(expected.layout, name))
    assert actual.layout.pairs("gamma_t") == [(1, 3)]
    np.testing.assert_array_equal(actual.data, expected.data)
    np.testing.assert_array_equal(actual.covariance, expected.covariance)


def test_cosmolike_masks_what_the_survey_lacks(tmp_path):
    edges, path = OWN.theta_edges, tmp_path / "own.dataset"
    observables = [
        lensing.Observable("w", lensing.CorrelationFunction(edges[1:], "w", [0, 3]), LENSES),
        lensing.Observable(
            "t", lensing.CorrelationFunction(edges, "gamma_t"), ("source", "lens"), [(3, 1)]
        ),
    ]
    survey = attach_random_data(OWN.replace(observables=observables))
    with pytest.raises(ValueError, match="no w between the lens bins 1 and 2"):
        interop.write_cosmolike(survey, path)
    survey = survey.replace(mask=survey.layout.entry_blocks != 1)
    interop.write_cosmolike(survey, path)
    actual = interop.read_survey(path)
    assert actual.select(actual.kept, "w").tolist() == [[0, 1, 0, 0, 1]] * 2
    assert actual.select(actual.data, "gamma_t", 1, 3) == approx(survey.data[-5:])
    assert actual.chi2(actual.data) == approx(survey.chi2(survey.data))
    with pytest.raises(ValueError, match="on one grid for all bin pairs"):
        interop.write_cosmolike(OWN.replace(observables=REAL_SPACE[:-1]), path)


@pytest.mark.parametrize("write", [interop.write_sacc, interop.write_cosmolike])
def test_writers_refuse_bandpowers(tmp_path, write):
    with pytest.raises(ValueError, match="EE is Bandpowers of source and source"):
        write(attach_random_data(MIXED_SURVEY), tmp_path / "own")
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("extension", "column", "index", "value", "message"),
    [
        ("xiP", "VALUE", 3, np.nan, "data is not finite at entry 3"),
        ("NZ_SOURCE", "BIN2", 9, -1.0, "bin 2 is negative"),
        ("NZ_SOURCE", "BIN3", slice(None), 0.0, "bin 3 is empty"),
        ("COVMAT", 0, 5, 1e-9, "not symmetric"),
        ("COVMAT", 4, 4, 1e-20, "not symmetric|not positive definite"),
        ("xiP", "ANG", 3, 4.4, "pass theta_edges"),
        ("xiP", None, slice(9, None), None, "xip has 126 rows, but 135 in the covariance"),
    ],
)
def test_a_bad_2pt_file_names_the_cause(tmp_path, extension, column, index, value, message):
    with fits.open(find_kids_file()) as file:
        if column is None:
            file[extension].data = file[extension].data[index]
        else:
            file[extension].data[column][index] = value
        file.writeto(tmp_path / "bad.fits")
    with pytest.raises(ValueError, match=f"bad.fits.*({message})"):
        interop.read_survey(tmp_path / "bad.fits")


def test_cosmosis_cuts_as_people_type_them(tmp_path):
    (path := tmp_path / "cuts.ini").write_text(
        "[2pt_like]\n; Cuts\nANGLE_RANGE_xiM_2_1 = 4, 100\ncut_xip = 1,1 2,5\n"
    )
    survey = interop.read_cosmosis(find_kids_file(), path)
    assert survey.select(survey.kept, "xi_minus", 1, 2).tolist() == [0, 0, 0, 1, 1, 1, 1, 0, 0]
    assert survey.kept.sum() == 270 - 5 - 18
    for text, message in (
        ("angle_range_xip_1_1 = 4", "min max"),
        ("angle_range_wtheta_1_1 = 1 2", "no cut"),
        ("angle_range_xi_m_1_1 = 1 2", "Did you mean 'xim'"),
        ("angle_range_xim_0_0 = 1 2", "no bin pair 0, 0"),
        ("anlge_range_xim_1_1 = 1 2", "none of"),
        ("data_sets = xip, xi_m", "Unknown data set"),
        ("cut_xim = 1,1\n[other]\ncut_xim = 2,2", "two values"),
    ):
        path.write_text(text)
        with pytest.raises(ValueError, match=message):
            interop.read_cosmosis(find_kids_file(), path)


def test_a_table_of_redshifts_as_a_spreadsheet_saves_it(tmp_path):
    rows = np.c_[SURVEY.sources.z, SURVEY.sources.n.T][::-1]
    np.savetxt(
        tmp_path / "n.csv",
        rows,
        delimiter=";",
        header="My sources\nz;one;two;three",
        comments="",
        newline="\r\n",
    )
    assert lensing.RedshiftBins.from_file(tmp_path / "n.csv").n == approx(SURVEY.sources.n)


def test_edges_are_no_bins_and_empty_cells_are_refused(tmp_path):
    z, path = SURVEY.sources.z + 0.005, tmp_path / "n.csv"
    for columns in ([z - 0.005, z + 0.005], [z, z - 0.005, z + 0.005]):
        np.savetxt(path, np.transpose([*columns, *SURVEY.sources.n]), delimiter=",")
        assert lensing.RedshiftBins.from_file(path).mean_z == approx(SURVEY.sources.mean_z + 0.005)
    path.write_text("z,near,far\n0.1,1,\n0.2,1,\n0.3,,1\n0.4,,1\n")
    with pytest.raises(ValueError, match="empty cells"):
        lensing.RedshiftBins.from_file(path)


def test_sacc_roles_numbers_and_edges_survive_what_a_file_leaves_out(tmp_path):
    first_lens = np.repeat((OWN.layout.block_tracers == 3).any(axis=1), 5)
    interop.write_sacc(OWN.replace(mask=~first_lens), tmp_path / "cut.fits")
    cut = interop.read_sacc(tmp_path / "cut.fits")
    assert (len(cut.lenses), cut.layout.pairs("w")) == (2, [(2, 2)])
    np.testing.assert_array_equal(cut.data, OWN.data[~first_lens])

    whole = OWN.replace(probes=["gamma_t", "w"], mask=None)
    interop.write_sacc(whole, tmp_path / "whole.fits")
    file = sacc.Sacc.load_fits(str(tmp_path / "whole.fits"))
    for point in file.data:
        point.tracers = point.tracers[::-1]
        del point.tags["window"]
    for tracer in file.tracers.values():
        tracer.quantity = "generic"
    file.save_fits(str(tmp_path / "bare.fits"))
    actual = interop.read_sacc(tmp_path / "bare.fits")
    assert actual.data == approx(whole.data)
    assert actual.theta_edges == approx(whole.theta_edges)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    directory = tmp_path_factory.mktemp("samples")
    interop.write_cosmolike(OWN.replace(covariance=None), directory / "own.dataset")
    interop.write_sacc(OWN, directory / "own.fits")
    return directory


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["own.dataset", "own_mask.txt", "own_nz_lens.txt", "own.fits"])
@given(st.floats(0, 1), st.binary(max_size=8), st.integers(0, 3000))
def test_a_corrupt_file_opens_or_is_named(samples, name, position, noise, deleted_count):
    path = samples / name
    whole = path.read_bytes()
    start = int(position * len(whole))
    path.write_bytes(whole[:start] + noise + whole[start + deleted_count :])
    try:
        message = str(samples) * bool(
            interop.read_survey(path if name == "own.fits" else samples / "own.dataset")
        )
    except (ValueError, OSError) as error:
        message = str(error)
    finally:
        path.write_bytes(whole)
    assert str(samples) in message


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sacc", None)
    with pytest.raises(ImportError, match=r'pip install "jaxemu\[files\]"'):
        interop.read_sacc("any.fits")
