"""A trained emulator of any simulator, as a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import TypeAdapter

from jaxemu._core.ranges import Ranges, jit_with_range_checks
from jaxemu._io.files import PathLike
from jaxemu._io.model_file import ModelFile, write_model
from jaxemu.emulation.regression.architectures import Architecture
from jaxemu.emulation.regression.input_scaling import InputScaling
from jaxemu.emulation.regression.pca import PCA, PCARegression
from jaxemu.model import Model, Params, require_present

TRANSFORM = "principal_components"


@dataclass(frozen=True, eq=False)
class Emulator(Model):
    """A model that scales its parameters, regresses them to PCA amplitudes, and decodes those.

    `train` and `jaxemu.load` return one. Its parameters and outputs have the simulator's units,
    and its outputs have the simulator's shape. A parameter that was fixed in training has a range
    of zero width, and may be left out.

    Args:
        file: The content of a model file that `train` produced.

    Raises:
        OutOfRangeError: It is called with a concrete parameter outside the training range. A
            traced one gives NaN.
    """

    file: ModelFile

    @property
    def ranges(self) -> Ranges:
        """The ranges of the training set."""
        return self.file.ranges

    @cached_property
    def defaults(self) -> dict[str, float]:
        """The parameters that were fixed."""
        return {name: low for name, (low, high) in self.ranges.items() if low == high}

    @cached_property
    def scaling(self) -> InputScaling:
        """The map of the varying parameters to the regression's inputs."""
        return InputScaling.from_ranges(self.ranges, self.file.settings["logarithmic"])

    @property
    def accuracy(self) -> Mapping[str, Any]:
        """What `validate` measured, or else the error on the samples that training held out."""
        return self.file.accuracy

    def error_modes(self, prediction: np.ndarray) -> np.ndarray | None:
        """U (rank, entries), where U^T U is the covariance of the validation residuals."""
        modes = self.file.arrays.get("error_modes")
        return (
            modes * prediction if modes is not None and self.file.settings["log_outputs"] else modes
        )

    @property
    def learning_curves(self) -> list[np.ndarray]:
        """For each part, rows of step, seconds, and median and mean held-out Delta chi^2."""
        return [self.file.arrays[f"{index}/curve"] for index in range(self.file.settings["parts"])]

    def predict(self, params: Params) -> Array:
        """The prediction from `complete` parameters, with the simulator's shape."""
        settings, inputs = self.file.settings, self._scale_inputs(params)
        outputs = jnp.concatenate([part(inputs) for part in self._parts])
        return (jnp.exp(outputs) if settings["log_outputs"] else outputs).reshape(settings["shape"])

    @property
    def modes(self) -> list[np.ndarray]:
        """For each part of the outputs, its principal components with shape (modes, entries)."""
        return [self.file.arrays[f"{index}/modes"] for index in range(self.file.settings["parts"])]

    @jit_with_range_checks(lambda emulator, params: emulator.limits(params))
    def amplitudes(self, params: Params) -> list[Array]:
        """Compute the amplitudes of the `modes` of each part.

        Args:
            params: Scalar parameters.

        Returns:
            For each part, an array of shape (modes,). An error of 1 is Delta chi^2 = 1.

        Raises:
            OutOfRangeError: A concrete parameter is out of range. A traced one gives NaN.
        """
        return self._compute_amplitudes(self.complete(params))

    def save(self, path: PathLike) -> None:
        """Write a model file, which `jaxemu.load` opens."""
        write_model(path, self.file)

    def _compute_amplitudes(self, params: Params) -> list[Array]:
        inputs = self._scale_inputs(params)
        return [part.regression(inputs) for part in self._parts]

    def _scale_inputs(self, params: Params) -> Array:
        require_present(self.scaling.names, params)
        return jnp.asarray(self.scaling(jnp.array([params[name] for name in self.scaling.names])))

    @cached_property
    def _parts(self) -> list[PCARegression]:
        architecture = TypeAdapter(Architecture).validate_python(self.file.settings["architecture"])
        ends = np.cumsum([modes.shape[1] for modes in self.modes])
        means = np.split(self.file.arrays["mean"], ends[:-1])
        return [
            PCARegression(architecture.regression(self.file.group(f"{i}/regression")), PCA(*arrays))
            for i, arrays in enumerate(zip(means, self.modes, strict=True))
        ]
