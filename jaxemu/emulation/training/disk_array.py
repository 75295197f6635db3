"""Arrays that are stored in a temporary file, so that they may be larger than memory."""

import math
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

_WINDOW_BYTES = 2**24  # The most that is mapped at once, since mapped pages count as memory.


@dataclass(frozen=True, eq=False)
class DiskArray:
    """Rows of float32, from byte `offset` of `file` on."""

    file: BinaryIO
    offset: int
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """A copy of the rows with these indices."""
        result = np.empty((len(rows), *self.shape[1:]), np.float32)
        size, order = max(_WINDOW_BYTES // self._row_bytes, 1), np.argsort(rows, kind="stable")
        for indices in np.split(order, np.flatnonzero(np.diff(rows[order] // size)) + 1):
            first, last = rows[indices[[0, -1]]].tolist()
            shape = (last + 1 - first, *self.shape[1:])
            window = np.memmap(self.file, np.float32, "r", self.get_byte_offset(first), shape)
            result[indices] = window[rows[indices] - first]
        return result

    def write(self, start: int, rows: np.ndarray) -> None:
        """Store `rows` from index `start` on. Through a map, a full disk would be a crash."""
        self.file.seek(self.get_byte_offset(start))
        self.file.write(rows.astype(np.float32).tobytes())
        self.file.flush()

    def get_byte_offset(self, row: int) -> int:
        """The byte of the file at which `row` starts."""
        return self.offset + row * self._row_bytes

    @property
    def _row_bytes(self) -> int:
        return 4 * math.prod(self.shape[1:])
