"""Building the emulator of EuclidEmulator2's boost from its recipe."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
from pydantic import PositiveInt

from jaxemu._core.extras import optional_import
from jaxemu._core.principal_components import PrincipalComponents
from jaxemu._io.model_file import ModelFile
from jaxemu.cosmology.named import from_params
from jaxemu.cosmology.power import euclid_boost
from jaxemu.cosmology.power.euclid_boost import SIMULATED_RANGES, TIME_GRID, EuclidBoost
from jaxemu.emulation.generation.training_set import TrainingSet
from jaxemu.emulation.metric import summarise_errors
from jaxemu.emulation.regression.pca import PCARegression
from jaxemu.pretrained.recipes import BoxRecipe, generate_training_sets

# Between the spline's nodes as well as on them, so that tests see its interpolation error.
_Z = np.geomspace(1 + euclid_boost.MAX_Z, 1, 36) - 1


def package_log_boost(params: Mapping[str, float], z: np.ndarray = _Z) -> np.ndarray:
    """ln B from the `euclidemu2` package on its own wavenumbers, with shape (z, k)."""
    names = {"Omega_m": "Omm", "Omega_b": "Omb", "n_s": "ns", "w0": "w", "m_nu": "mnu"}
    inputs = {names.get(name, name): params[name] for name in SIMULATED_RANGES}
    inputs["As"] = np.clip(1e-10 * np.exp(inputs.pop("ln10As")), 1.7e-9, 2.5e-9)  # For rounding.
    boosts = _package().get_boost(inputs, z)[1]
    return np.log([boosts[index] for index in range(len(z))]).astype(np.float32)


def package_wavenumbers() -> np.ndarray:
    """The wavenumbers of `package_log_boost` in h/Mpc."""
    package_log_boost({name: sum(bounds) / 2 for name, bounds in SIMULATED_RANGES.items()}, _Z[:1])
    return np.array(_package().kvec)


class EuclidBoostRecipe(BoxRecipe):
    """A polynomial for the principal components, over the package's whole range."""

    model: Literal["euclid_boost"]
    shapes: PositiveInt
    """Principal components in k."""
    components: PositiveInt
    """Principal components of their amplitudes as functions of time."""

    def build(self, work: Path, progress: bool = False) -> ModelFile:
        """Run the package wherever `work` has no result yet, fit, and measure the accuracy."""
        samples = generate_training_sets(
            package_log_boost, self.points(SIMULATED_RANGES), work, progress=progress
        )
        emulator, test = self._fit(samples["training"]), samples["test"]
        predict = jax.vmap(lambda c: emulator.log_boost(c, emulator.log_k, _Z))
        error = np.expm1(jax.jit(predict)(from_params(test.good_inputs)) - test.outputs)
        regression = emulator.regression.to_arrays()
        return ModelFile(
            architecture="pca+polynomial",
            transform=euclid_boost.TRANSFORM,
            ranges=euclid_boost.RANGES,
            simulator=f"euclidemu2 {version('euclidemu2')}",
            seed=self.seed,
            accuracy=summarise_errors(error),
            arrays={"log_k": emulator.log_k, "shapes": emulator.basis} | regression,
        )

    def _fit(self, samples: TrainingSet) -> EuclidBoost:
        spectra = samples.outputs.reshape(-1, samples.outputs.shape[-1]).astype(float)
        # The QR factor has the same directions, and spares an array of scores as large as spectra.
        components = PrincipalComponents.from_samples(np.linalg.qr(spectra, mode="r"))
        basis = np.asarray(components.truncate(self.shapes).directions)
        amplitudes = (spectra @ basis.T).reshape(len(samples.outputs), len(_Z), -1)
        to_nodes = np.linalg.pinv(TIME_GRID.matrix(-np.log1p(_Z)))
        histories = (to_nodes @ amplitudes).transpose(0, 2, 1).reshape(len(amplitudes), -1)
        inputs = np.stack([samples.good_inputs[name] for name in SIMULATED_RANGES], axis=1)
        regression = PCARegression.fit_polynomial(
            inputs,
            histories,
            component_count=self.components,
            max_degree=self.max_degree,
            max_terms=self.max_terms,
        )
        return EuclidBoost(np.log(package_wavenumbers()), basis, regression)


@cache
def _package() -> Any:
    return optional_import("euclidemu2", "euclid").PyEuclidEmulator()
