from dataclasses import replace

import getdist
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxemu import plots
from jaxemu.inference.getdist_files import create_getdist_names
from tests.numbers import approx


def list_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("root", ["des", "de[s]*"])
def test_saving_replaces_only_the_chains_of_its_own_root(chains, tmp_path, root):
    for name in ("des_2024_1.txt", "des_3x2pt_notes.txt", "des_2024.txt", "des.txt", "desi_7.txt"):
        (tmp_path / name).write_text("notes")
    chains.save(tmp_path / "des_5")
    other_files = list_files(tmp_path)
    chains.save(tmp_path / root)
    two_chains = {name: column[:2] for name, column in chains.sampled.items()}
    replace(chains, sampled=two_chains, derived={}, log_density=chains.log_density[:2]).save(
        tmp_path / root
    )
    actual = list_files(tmp_path)
    assert other_files.items() <= actual.items()
    expected = {root + suffix for suffix in ("_1.txt", "_2.txt", ".paramnames", ".ranges")}
    assert actual.keys() - other_files.keys() == expected


@pytest.mark.parametrize(
    ("name", "text"), [("des_1.txt", "notes"), ("des.ranges", "h 0 1"), ("des_9.txt", "1 2 3 4 5")]
)
def test_a_file_that_would_be_lost_or_read_as_a_chain_is_named(chains, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(FileExistsError, match=name):
        chains.save(tmp_path / "des")
    assert list_files(tmp_path) == {name: text.encode()}


def test_a_renamed_copy_of_a_chain_is_kept(chains, tmp_path):
    chains.save(tmp_path / "des")
    (tmp_path / "des_1.txt").copy(tmp_path / "des_2024.txt")
    expected = list_files(tmp_path)
    with pytest.raises(FileExistsError, match="des_2024"):
        chains.save(tmp_path / "des")
    assert list_files(tmp_path) == expected


def test_any_parameter_name_works_in_files_and_plots(chains, tmp_path):
    slope, offset = chains.sampled.values()
    renamed = replace(
        chains,
        sampled={"log M": slope, "log_M": offset},
        derived={"Ω*h [$#]": slope + offset},
        bounds={"log M": (-10, 10)},
    )
    renamed.save(tmp_path / "chain")
    loaded = getdist.loadMCSamples(str(tmp_path / "chain"), no_cache=True)
    assert loaded.getMeans() == approx([x.mean() for x in renamed.columns.values()], rel=1e-5)
    assert loaded.mean("log_M") == approx(offset.mean(), rel=1e-5)
    assert loaded.ranges.getLower("log_M_") == -10
    figure = plots.corner(renamed, markers={"log M": 2}, path=tmp_path / "corner.png")
    assert len(figure.axes) == 6
    assert np.mean(figure.axes[0].get_xlim()) == approx(2, abs=0.2)


@given(st.lists(st.text("ab_ *?\t\n#", max_size=3), unique=True))
def test_getdist_names_are_distinct_and_valid(names):
    safe_names = create_getdist_names(names)
    assert len(set(safe_names.values())) == len(names)
    for name, safe_name in safe_names.items():
        assert getdist.ParamInfo(f"{safe_name} label").name == safe_name
        assert safe_name == name or not name.isidentifier()
