"""The saved state of a long job, from which it resumes."""

import hashlib
import time
from pathlib import Path
from typing import NoReturn
from zipfile import BadZipFile

import jax
import numpy as np
from jaxtyping import PyTree

from jaxemu._io.files import PathLike, atomic_path

INTERVAL_SECONDS = 20.0


class Checkpoint:
    """A pytree of arrays in one file, which only the job with this `description` may resume.

    Arrays in the pytree `description` count by their content, and other leaves by their `repr`.
    Without a `path` it does nothing.
    """

    def __init__(self, path: PathLike | None, description: PyTree) -> None:
        self.path, self.saved = None if path is None else Path(path), time.monotonic()
        self.identity = _hash_bytes(repr(jax.tree.map(_digest_array, description)).encode())

    def restore(self, initial: PyTree) -> PyTree:
        """The saved state, with the structure of `initial`, or else `initial`."""
        if self.path is None or not self.path.exists():
            return initial
        leaves, structure = jax.tree.flatten(initial)
        try:
            with self.path.open("rb") as stream, np.load(stream) as file:
                if file["identity"] == self.identity:
                    saved = [file[f"arr_{i}"] for i in range(len(leaves))]
                    return jax.tree.unflatten(structure, saved)
        except (BadZipFile, EOFError, KeyError, ValueError) as error:
            raise ValueError(f"{self.path} is damaged. Delete it to start again.") from error
        self.reject()

    def reject(self) -> NoReturn:
        """Raise because the file belongs to another job."""
        raise ValueError(
            f"{self.path} belongs to a job with other settings or data, or with another model or"
            " priors. Delete it to start again, or use another output directory."
        )

    def save(self, state: PyTree, force: bool = False) -> None:
        """Write `state`, if it is due or forced."""
        if self.path is not None and (force or time.monotonic() - self.saved >= INTERVAL_SECONDS):
            with atomic_path(self.path) as temporary_path, temporary_path.open("wb") as stream:
                np.savez(stream, *jax.tree.leaves(state), identity=self.identity)
            self.saved = time.monotonic()


def _digest_array(leaf: object) -> object:
    """An array's `repr` would round its entries, and leave out most of a large one's."""
    if not isinstance(leaf, np.ndarray | jax.Array):
        return leaf
    return leaf.shape, leaf.dtype.name, _hash_bytes(np.asarray(leaf).tobytes())


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
