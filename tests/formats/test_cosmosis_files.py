import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxemu import interop, lensing
from jaxemu.config.survey import SurveySection
from tests.formats.lfs import LFS_POINTER
from tests.numbers import approx
from tests.references import data

fits = pytest.importorskip("astropy.io.fits")

EDGES = np.geomspace(10, 160, 5)  # The angles are 14, 28, 57 and 113 arcmin.
Z = np.arange(0.05, 2, 0.1)
DATA_SETS = {
    "xip": ("G+R", "G+R", [(1, 1), (1, 2), (2, 2)]),
    "gammat": ("GPR", "G+R", [(1, 1), (1, 2), (2, 1), (2, 2)]),
    "wtheta": ("GPR", "GPR", [(1, 1), (2, 2)]),
}
SIZE = 36
PIPELINE = """
[DEFAULT]
2PT_FILE = likelihood/2pt.fits
LOW = 20

[pipeline]
modules = consistency fits_nz
          save like  ; The likelihood.

[fits_nz]
file = number_density/load_nz_fits/load_nz_fits.py
nz_file = %(2PT_FILE)s
data_sets = lens source

[save]
file = likelihood/2pt/save_2pt.py
cut_wtheta = 1,1

[2pt_like]
angle_range_xip_2_2 = 999 999

[like]
file = likelihood/2pt/2pt_like.py
data_file = %(2PT_FILE)s
include_norm = T
angle_range_xip_1_1 = %(LOW)s 999
"""


def create_nz_table(name, means):
    columns = {"Z_LOW": Z - 0.05, "Z_MID": Z, "Z_HIGH": Z + 0.05}
    columns |= {f"BIN{i}": np.exp(-(((Z - x) / 0.3) ** 2)) for i, x in enumerate(means, start=1)}
    table = fits.BinTableHDU.from_columns(
        [fits.Column(key, "D", array=x) for key, x in columns.items()], name=name
    )
    table.header["NZDATA"] = True
    return table


def write_two_point_file(path, unit="arcmin", variances=(("COVMAT", 1.0),)):
    edges = EDGES / {"arcmin": 1, "deg": 60, "rad": 10800 / np.pi}[unit]
    hdus = [fits.PrimaryHDU()]
    for name, variance in variances:
        hdus.append(fits.ImageHDU(variance * np.eye(SIZE), name=name))
        for index, (data_set, start) in enumerate(zip(DATA_SETS, (0, 12, 28), strict=True)):
            hdus[-1].header.update({f"NAME_{index}": data_set, f"STRT_{index}": start})
    for name, (*quantities, pairs) in DATA_SETS.items():
        low, high = np.tile(edges[:-1], len(pairs)), np.tile(edges[1:], len(pairs))
        angles = {"ANG": np.sqrt(low * high), "ANGLEMIN": low, "ANGLEMAX": high}
        columns = [fits.Column(key, "D", unit, array=x) for key, x in angles.items()]
        columns += [
            fits.Column(f"BIN{i}", "K", array=x)
            for i, x in enumerate(np.repeat(pairs, 4, axis=0).T, start=1)
        ]
        columns.append(fits.Column("VALUE", "D", array=np.arange(len(low))))
        hdus.append(fits.BinTableHDU.from_columns(columns, name=name))
        hdus[-1].header["2PTDATA"] = True
        for leg, quantity in enumerate(quantities, start=1):
            kernel = "nz_lens" if quantity == "GPR" else "nz_source"
            hdus[-1].header.update({f"QUANT{leg}": quantity, f"KERNEL_{leg}": kernel})
    hdus += [create_nz_table("nz_source", [0.9, 1.1]), create_nz_table("nz_lens", [0.2, 0.6])]
    fits.HDUList(hdus).writeto(path, overwrite=True)


@pytest.fixture
def read(tmp_path):
    write_two_point_file(tmp_path / "2pt.fits")

    def read_with_ini(text, **options):
        (tmp_path / "cuts.ini").write_text(text)
        return interop.read_survey(tmp_path / "2pt.fits", tmp_path / "cuts.ini", **options)

    return read_with_ini


@pytest.mark.parametrize(
    ("text", "dropped"),
    [
        ("data_sets = all\n", []),
        ("angle_range_wtheta_1_1 = 40 500\nangle_range_wtheta_1_2 = 999 999\n", [28, 29]),
        ("cut_wtheta = 1,2 (2,2)\nangle_range_shear_cmbkappa_1_1 = 1 2\n", [32, 33, 34, 35]),
        ("angle_range_xip_1_2 = 20 999\nangle_range_xip_2_1 = 999 999\n", [4]),
        ("angle_range_gammat_2_1 = 0 100\n", [23]),
        ("angle_range_xip_1_1 = 251 250\n", [0, 1, 2, 3]),
        ("[2pt_like]\nangle_range_xip_1_1 = 99 999\nangle_range_xip_1_1 = 20 999\n", [0]),
        ("cut_zeros = T\n", [0, 12, 28]),
        ("cut_cross = T\n", [4, 5, 6, 7, *range(16, 24)]),
        (PIPELINE, [0]),
    ],
)
def test_cuts_drop_the_points_that_cosmosis_drops(read, text, dropped):
    assert np.flatnonzero(~read(text).kept).tolist() == dropped


def test_includes_are_found_from_the_pipeline_root_and_later_lines_win(read, tmp_path, monkeypatch):
    (tmp_path / "examples").mkdir()
    (tmp_path / "examples/base.ini").write_text(PIPELINE + "%include 'examples/more.ini'\n")
    (tmp_path / "examples/more.ini").write_text("[like]\nangle_range_xip_2_2 = 0 ${HIGH}\n")
    monkeypatch.setenv("HIGH", "100")
    survey = read("%include examples/base.ini\n[DEFAULT]\nLOW = 40\n")
    assert np.flatnonzero(~survey.kept).tolist() == [0, 1, 11]

    (tmp_path / "other/examples").mkdir(parents=True)
    (tmp_path / "other/examples/base.ini").write_text("")
    monkeypatch.chdir(tmp_path / "other")
    with pytest.raises(ValueError, match="which differ"):
        read("%include examples/base.ini\n")


def test_one_of_several_likelihoods_is_chosen_by_its_file_or_by_name(read):
    text = PIPELINE.replace("save like", "like 2pt_like")
    assert np.flatnonzero(~read(text).kept).tolist() == [0]
    text += "[2pt_like]\ndata_file = 2pt.fits\n"
    with pytest.raises(ValueError, match=r"runs like, 2pt_like\. Name one as `section`"):
        read(text)
    assert np.flatnonzero(~read(text, section="like").kept).tolist() == [0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("%include absent.ini\n", "absent.ini is not in the working directory"),
        ("%include cuts.ini\n", "includes itself"),
        ("angle_range_xip_1_1 = %(LOW)s 99\n", "'low'"),
        ("data_set = xip\ncut_xip = 1,1\n", "data_set = xip is none of"),
        ("covmat_name = COV_NG\n", "COV_NG, but its covariances are: COVMAT"),
        ("covariance_realizations = 30\n", "too few for 36 points"),
        ("covariance_realizations = 300\nsellentin = T\n", "sellentin = T is not supported"),
        ("cut_xip = 1,1\ngaussian_covariance = T\n", "gaussian_covariance = T is not supported"),
        ("cut_cross = maybe\n", "must be T or F"),
        ("data_sets = wtheta\ncut_wtheta = 1,1 2,2\n", "leave no point"),
        ("[pipeline]\nmodules = camb\n[camb]\n", "runs none"),
        (PIPELINE.replace("nz_file = %(2PT_FILE)s", "nz_file = gone.fits"), "as nz_file"),
        (LFS_POINTER, "Git LFS pointer"),
    ],
)
def test_a_bad_ini_names_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@settings(max_examples=6)
@given(st.sampled_from([("deg", 60), ("rad", 10800 / np.pi)]), st.integers(1, 200))
def test_cuts_are_in_the_angular_unit_of_the_file(read, tmp_path, unit, low):
    write_two_point_file(tmp_path / "2pt.fits", unit[0])
    survey = read(f"angle_range_xip_1_1 = {low / unit[1]} 999\n")
    assert survey.theta_edges == approx(EDGES)
    np.testing.assert_array_equal(survey.kept[:4], np.sqrt(EDGES[1:] * EDGES[:-1]) >= low)


def test_the_covariance_is_chosen_by_name_and_scaled_for_its_realizations(read, tmp_path):
    write_two_point_file(tmp_path / "2pt.fits", variances=[("COV_G", 2.0), ("COVMAT", 3.0)])
    assert read("data_sets = all").covariance[0, 0] == 3
    assert read("covmat_name = cov_g").covariance[0, 0] == 2
    assert read("covmat_name = cov_g", covmat_name="COVMAT").covariance[0, 0] == 3
    survey = read("cut_xip = 1,1\ncovariance_realizations = 100")
    assert survey.covariance[4, 4] == approx(3 * 99 / (100 - 32 - 2))


def test_n_of_z_starts_from_zero_as_in_cosmosis(read):
    lenses = read("data_sets = all").lenses
    assert (lenses.z[:2].tolist(), lenses.n[:, 0].tolist()) == ([0, 0.05], [0, 0])
    histogram = read(PIPELINE.replace("lens source", "lens source\nupsampling = 4")).lenses
    expected = np.repeat(lenses.n[0, 1:], 4)
    assert histogram.n[0] / histogram.n[0, 0] == approx(expected / expected[0])


def test_n_of_z_comes_from_another_file(read, tmp_path):
    tables = [create_nz_table("nz_source_v2", [1.0, 1.0]), create_nz_table("nz_lens", [1.0, 0.6])]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(tmp_path / "nz.fits")
    text = PIPELINE.replace("nz_file = %(2PT_FILE)s", "nz_file = nz.fits")
    config = SurveySection(file="2pt.fits", nz_file="nz.fits", covmat_name="COVMAT")
    for survey in (read(text.replace("lens source", "lens source_v2")), config.build(tmp_path)):
        assert [*survey.sources.mean_z, survey.lenses.mean_z[0]] == approx([1] * 3, abs=1e-4)
        assert survey.data[5] == 5
    with pytest.raises(ValueError, match=r"needs the source n\(z\) nz_source.*nz_lens"):
        read(text.replace("lens source", "lens"))

    np.savetxt(tmp_path / "lenses.txt", np.c_[Z, Z, Z**2] * [1, 9, 9])
    survey = SurveySection(file="2pt.fits", lenses="lenses.txt").build(tmp_path)
    assert survey.lenses.n == approx(lensing.RedshiftBins(Z, [Z, Z**2]).n)


def test_an_option_of_another_format_is_refused(read):
    with pytest.raises(ValueError, match="CosmoSIS 2pt file, which takes no theta_unit"):
        read("data_sets = all", theta_unit="deg")
    with pytest.raises(ValueError, match="covmat_name goes with a file"):
        SurveySection(sources="n.txt", theta_edges=[1, 2], covmat_name="COVMAT")


@pytest.mark.parametrize(
    "read_file", [interop.read_survey, interop.read_cosmosis, interop.read_sacc]
)
def test_a_git_lfs_pointer_is_named(tmp_path, read_file):
    (path := tmp_path / "2pt.fits").write_text(LFS_POINTER)
    with pytest.raises(ValueError, match=r"2pt\.fits is a Git LFS pointer"):
        read_file(path)


def test_des_y3_maglim_keeps_its_published_points():
    directory = data("des_y3_5x2pt")
    survey = interop.read_survey(
        next(directory.glob("**/*.fits")), next(directory.glob("**/*maglim-scale-cuts.ini"))
    )
    assert [survey.select(survey.kept, x).sum() for x in survey.probes] == [166, 61, 192, 43]
    assert survey.chi2(survey.data) == approx(8144.8763, abs=1e-3)


@pytest.mark.filterwarnings("ignore")
def test_hsc_y3_takes_its_n_of_z_from_a_sacc_file(tmp_path):
    directory = data("wl_hsc_y3/likelihood/hsc_cosmic_shear")
    lines = [
        f"angle_range_xi_{name}_{i}_{j} = {angles}"
        for name, angles in (("plus", "7.13 56.52"), ("minus", "31.28 247.75"))
        for i in range(1, 5)
        for j in range(i, 5)
    ]
    (tmp_path / "cuts.ini").write_text("\n".join([*lines, "covariance_realizations = 1404"]))
    survey = interop.read_survey(
        directory / "hsc_y3_real.fits",
        tmp_path / "cuts.ini",
        nz_file=directory / "hsc_y3_fourier_shear.sacc",
    )
    assert np.all(np.diff(survey.sources.mean_z) > 0.2)
    assert survey.theta_edges[0] == approx(2.94, rel=5e-3)
    # CosmoSIS's own theory vector has this chi-squared.
    residual = np.zeros(survey.layout.size)
    reference = np.loadtxt(data("cosmosis_reference/hsc_y3_real.txt"), usecols=(4, 5))
    residual[survey.kept] = survey.data[survey.kept] - reference[:, 1]
    assert survey.chi2(residual) == approx(245.014, abs=0.01)


def test_the_joint_des_and_kids_file_whose_headers_repeat_their_cards_is_read():
    name = "DES-Y3_xipm_and_KiDS-1000_COSEBIs_2.0_300.0.fits"
    path = data(f"wl_des_y3/likelihood/des-y3_and_kids-1000/{name}")
    survey = interop.read_survey(path)
    assert len(survey.sources) == 4
    assert survey.data[:200] == approx(fits.getdata(path, "xip")["VALUE"].astype(float))
