"""Each architecture fits a `RegressionDataset` to arrays, and predicts from them."""

from collections.abc import Mapping
from typing import Annotated, Literal

import jax
import numpy as np
from pydantic import Discriminator, Field

from jaxemu._core.names import require_known
from jaxemu._core.numerics import as_float
from jaxemu._core.schema import Section
from jaxemu.emulation.regression.dataset import RegressionDataset
from jaxemu.emulation.regression.gaussian_process import GaussianProcesses
from jaxemu.emulation.regression.networks import AnyNetwork
from jaxemu.emulation.regression.pca import Regression
from jaxemu.emulation.regression.separable import Separable

Arrays = Mapping[str, np.ndarray]

MAX_POLYNOMIAL_ROWS, MAX_PROCESS_ROWS = 200_000, 2000
_PROCESS_NOISE = 1e-5  # Less would need weights that cancel beyond float32.


class InputGroup(Section):
    """Parameters that act through few combinations, such as a whole cosmology.

    Args:
        inputs: The names of the parameters.
        degree: The highest total degree of the group's polynomials, from 1 to 50.
        rank: The maximum number of combinations to fit, from 2 to 500.

    Raises:
        ValueError: An argument is out of range.
    """

    inputs: list[str] = Field(min_length=1)
    degree: int = Field(ge=1, le=50)
    rank: int = Field(gt=1, le=500)


class SeparablePolynomial(Section):
    """Sums of products of polynomials: the most accurate and fastest choice for smooth outputs.

    Args:
        type: The architecture's name in a config.
        max_terms: The maximum number of products, up to 20,000.
        degree: The degree of each parameter that is in no group, from 1 to 50.
        groups: Parameters that share one factor in each product.

    Raises:
        ValueError: An argument is out of range.
    """

    type: Literal["polynomial"] = "polynomial"
    max_terms: int = Field(500, gt=0, le=20_000)
    degree: int = Field(10, ge=1, le=50)
    groups: list[InputGroup] = []

    def fit(self, problem: RegressionDataset) -> Arrays:
        """Keep the sweep that does best when held out. At most 200,000 rows are used."""
        from jaxemu.emulation.regression.separable_fit import Group, fit_separable

        grouped_names = [name for group in self.groups for name in group.inputs]
        require_known(grouped_names, problem.names, "parameter in groups")
        if len(set(grouped_names)) < len(grouped_names):
            raise ValueError("A parameter is in more than one of the groups.")
        default_size = {"degree": self.degree, "rank": self.degree + 1}
        singleton_groups = [
            InputGroup(inputs=[n], **default_size) for n in problem.names if n not in grouped_names
        ]
        groups = [
            Group(np.array([problem.names.index(name) for name in g.inputs]), g.degree, g.rank)
            for g in [*self.groups, *singleton_groups]
        ]
        rows = np.random.default_rng(problem.seed).permutation(len(problem.inputs))
        rows = rows[:MAX_POLYNOMIAL_ROWS].copy()  # Which frees the rest.
        inputs, targets = problem.inputs[rows], problem.targets[rows]
        for fit in problem.track_progress(
            fit_separable(inputs.astype(float), targets, groups, self.max_terms)
        ):
            if problem.record_validation(
                len(fit.terms), fit.predict_rows(problem.held_out_inputs), tolerance=0.05
            ):
                best = fit
        return best.arrays()

    def regression(self, arrays: Arrays) -> Regression:
        """The prediction at one point."""
        return Separable.from_arrays(arrays)


class GaussianProcess(Section):
    """One Gaussian process for each principal component, for up to 2000 training samples.

    Args:
        type: The architecture's name in a config.
    """

    type: Literal["gaussian_process"] = "gaussian_process"

    def fit(self, problem: RegressionDataset) -> Arrays:
        """Choose the length scales by maximum marginal likelihood."""
        if len(problem.inputs) > MAX_PROCESS_ROWS:
            raise ValueError(
                f"Gaussian processes are limited to {MAX_PROCESS_ROWS} samples, not"
                f" {len(problem.inputs)}."
            )
        rows = np.arange(len(problem.inputs))
        targets = problem.targets[rows] / problem.target_rms
        noise = np.full(targets.shape, _PROCESS_NOISE)
        processes = GaussianProcesses.fit(problem.inputs[rows].astype(float), targets, noise)
        arrays = vars(processes) | {"spread": problem.target_rms}
        problem.record_validation(1, jax.vmap(self.regression(arrays))(problem.held_out_inputs))
        return arrays

    def regression(self, arrays: Arrays) -> Regression:
        """The prediction at one point."""
        processes = GaussianProcesses(**{n: x for n, x in arrays.items() if n != "spread"})
        return lambda x: as_float(arrays["spread"]) * processes(x)


Architecture = Annotated[SeparablePolynomial | GaussianProcess | AnyNetwork, Discriminator("type")]
