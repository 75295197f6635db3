import tempfile

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxemu.emulation.training.disk_array import DiskArray


@given(rows=st.lists(st.integers(0, 49), min_size=1), window=st.integers(1, 500))
def test_rows_come_back_in_the_order_asked_for(monkeypatch, rows, window):
    monkeypatch.setattr("jaxemu.emulation.training.disk_array._WINDOW_BYTES", window)
    values = np.arange(300.0).reshape(50, 2, 3)
    with tempfile.TemporaryFile() as file:
        array = DiskArray(file, 12, values.shape)
        array.write(20, values[20:])
        array.write(0, values[:20])
        np.testing.assert_array_equal(array[np.array(rows)], values[rows])
