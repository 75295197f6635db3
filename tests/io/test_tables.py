import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxemu._io.tables import read_settings, read_table
from tests.corruption import corrupt_bytes
from tests.formats.lfs import LFS_POINTER


@pytest.mark.parametrize(
    "text",
    [
        "1 2.5\n3 4e-1\n",
        "\ufeffz,n\r\n1,2.5\r\n\r\n3,0.4\r\n",
        'My survey\n\n"z";"n"\n"1";"2.5"\n;\n"3";"0.4"',
        "# z n\n1\t2.5  # first\n  3\t0.4\n",
        "1\t\t2.5\n3.00000000\t0.4\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (path := tmp_path / "table").write_text(text, newline="")
    np.testing.assert_array_equal(read_table(path, [2]), [[1, 2.5], [3, 0.4]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1;2,5\n3;0,4\n", "Write decimals with a point"),
        ("1\u00a0250;0,5\n".encode(), "Write decimals with a point"),
        (b"1\t2\t\n3\t\t4\n", "empty cells"),
        (b"1 2\n3\n", "number of columns changed"),
        (b"1 2\n3 nan\n", "row 2"),
        (b"z,n\nn/a,2.5\n3,4\n", "'n/a 2.5' is neither a row"),
        (b"z n\n", "no numbers"),
        ("1 2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_tables_name_the_file_and_the_cause(tmp_path, content, cause):
    (path := tmp_path / "table").write_bytes(content)
    with pytest.raises(ValueError, match=f"table.*{cause}"):
        read_table(path, [2])


@pytest.mark.parametrize(
    ("header", "options"),
    [("B,A", {"names": ["a", "b"]}), ("h,H", {"names": ["H", "h"]}), ("n,Z", {"first": "z"})],
)
def test_a_header_orders_the_columns(tmp_path, header, options):
    (path := tmp_path / "table").write_text(f"{header}\n2,1\n")
    np.testing.assert_array_equal(read_table(path, **options), [[1, 2]])


@pytest.mark.parametrize(
    ("read", "whole"),
    [(read_table, b"z,n\n1,2.5\n3,4e-1\n"), (read_settings, b"[a]\nb = 1\nc = 2\n")],
)
@given(data=st.data())
def test_a_corrupt_file_is_read_or_named(tmp_path, read, whole, data):
    (path := tmp_path / "table").write_bytes(data.draw(corrupt_bytes(whole)))
    try:
        read(path)
        message = str(path)
    except ValueError as error:
        message = str(error)
    assert str(path) in message


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n0.5,1.0,2e-05\n1.5,3.0,4.0\n",
        "0\t1\t2\n0.5\t1.0\t2e-05\n1.5\t3.0\t4.0\n",
        ",0,1,2\n0,0.5,1.0,2e-05\n1,1.5,3.0,4.0\n",
        ",z,near,far\n0,0.5,1,2e-05\n1,1.5,3,4\n",
        '"","z","near","far"\n"1",0.5,1,2e-05\n"2",1.5,3,4\n',
    ],
)
def test_the_header_and_index_of_a_data_frame_are_not_data(tmp_path, text):
    (path := tmp_path / "table").write_text(text)
    np.testing.assert_array_equal(read_table(path, [3]), [[0.5, 1, 2e-5], [1.5, 3, 4]])


@pytest.mark.parametrize("text", ["0,1\n0.5,0.7\n", "0,1,2\n0.5,7,8\n", "0\n0.5\n"])
def test_an_ambiguous_first_row_is_refused(tmp_path, text):
    (path := tmp_path / "table").write_text(text)
    with pytest.raises(ValueError, match="default header of pandas"):
        read_table(path)
    path.write_text("0.0" + text[1:])
    assert len(read_table(path)) == 2


def test_a_list_of_index_and_value_keeps_its_first_row(tmp_path):
    (path := tmp_path / "mask").write_text("0 1\n1 0.5\n")
    np.testing.assert_array_equal(read_table(path), [[0, 1], [1, 0.5]])


@pytest.mark.parametrize(
    "header", ["sigma8,Om,h", "# h s8 Om", "s8,OmegaM,hubble", "# columns: sigma8 Omega_m h"]
)
def test_a_partial_header_in_another_order_is_refused(tmp_path, header):
    (path := tmp_path / "table").write_text(f"{header}\n0.8,0.3,0.7\n")
    with pytest.raises(ValueError, match="Omega_m, sigma8, h only in part"):
        read_table(path, names=["Omega_m", "sigma8", "h"])


@given(st.permutations(range(4)), st.sets(st.integers(0, 3), max_size=3))
def test_a_named_column_is_never_read_as_another(tmp_path, order, renamed):
    names = ["Omega_m", "log M", "h", "w0"]
    header = ",".join(f"other{i}" if i in renamed else names[i] for i in order)
    (path := tmp_path / "table").write_text(f"{header}\n{','.join(f'{i}.5' for i in order)}\n")
    known = [i for i in range(4) if i not in renamed]
    if renamed and any(order[i] != i for i in known):
        with pytest.raises(ValueError, match="only in part"):
            read_table(path, names=names)
    else:
        np.testing.assert_array_equal(read_table(path, names=names)[0, known], np.add(known, 0.5))


@pytest.mark.parametrize("read", [read_table, read_settings])
def test_a_git_lfs_pointer_is_named(tmp_path, read):
    (path := tmp_path / "table").write_text(LFS_POINTER)
    with pytest.raises(ValueError, match="table is a Git LFS pointer"):
        read(path)
