"""A concrete Fisher forecast, in float64 on the host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np
import scipy

from jaxemu._core.labels import latex_label
from jaxemu._core.names import require_known
from jaxemu._core.numerics import as_float
from jaxemu._core.static import Tables
from jaxemu.inference.getdist_files import create_getdist_names
from jaxemu.inference.marginalisation import MarginalisedBounds, change_variables
from jaxemu.inference.traced_fisher import TracedFisher
from jaxemu.inference.truncated_gaussian import Constraints, compute_truncated_moments

_SINGULAR_MESSAGE = (
    "The data do not constrain a combination of {}. Fix one, or give it a narrower prior."
)


@dataclass(frozen=True, eq=False)
class Fisher(Tables):
    """A forecast: the Gaussian with precision `matrix` about `centre`, truncated at `bounds`.

    `matrix` includes the Gaussian priors and no bounds. All other results account for both.

    Args:
        names: The parameters, in the order of `centre` and `matrix`.
        centre: Shape (parameter,).
        matrix: Shape (parameter, parameter).
        derived: The value and the gradient (parameter,) of each derived parameter.
        outside_simulations: By the name of a model, whether it extrapolates at `centre`.
        bounds: The lower and upper prior bound, by parameter name.
        marginalised_bounds: Those of the parameters that `marginal` has removed.
        labels: LaTeX by parameter name.

    Raises:
        ValueError: From a result, if neither the data nor the priors constrain some combination.
    """

    names: tuple[str, ...]
    centre: np.ndarray
    matrix: np.ndarray
    derived: Mapping[str, tuple[float, np.ndarray]]
    """Value and gradient of each derived parameter."""
    outside_simulations: Mapping[str, bool]
    """For each model fitted to simulations, whether it extrapolates at `centre`."""
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The lower and upper prior bound of each parameter that has one."""
    marginalised_bounds: MarginalisedBounds | None = field(default=None, repr=False)
    """Set by `marginal`, so that later calls of `fix` and `+` lose nothing."""
    labels: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The LaTeX labels that the models declare."""

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of `names`, within the bounds. If they are wide, it is the inverse of `matrix`."""
        return self._moments[1]

    @property
    def errors(self) -> dict[str, float]:
        """Marginalised standard deviations, with the derived parameters."""
        names, _, covariance = self._with_derived()
        return dict(zip(names, np.sqrt(np.diag(covariance)).tolist(), strict=True))

    def __add__(self, other: Fisher) -> Fisher:
        """Independent experiments, joined by name.

        Bounds intersect, and a Gaussian prior that is in both counts twice.
        """
        if isinstance(other, TracedFisher):
            return cast("Fisher", self._to_traced() + other)
        centres = dict(zip(self.names, self.centre, strict=True))
        for name, value in zip(other.names, other.centre, strict=True):
            if not np.isclose(centres.setdefault(name, value), value):
                raise ValueError(f"The two matrices are taken at different values of {name}.")
        matrix = np.zeros((len(centres),) * 2)
        derived: dict[str, tuple[float, np.ndarray]] = {}
        latents = [part._get_marginalised_bounds() for part in (other, self)]
        precision = scipy.linalg.block_diag(*(latent.precision for latent in latents))
        latent_embeddings = np.split(np.eye(len(precision)), [len(latents[0].precision)])
        constraints = []
        for part, latent, columns in zip((other, self), latents, latent_embeddings, strict=True):
            embedding = np.equal.outer(part.names, list(centres)).astype(float)
            matrix += embedding.T @ part.matrix @ embedding
            derived |= {
                n: (x, gradient @ embedding)
                for n, (x, gradient) in part.derived.items()
                if n not in centres
            }
            constraints.append(
                latent.constraints.transform(scipy.linalg.block_diag(embedding, columns))
            )
        return Fisher(
            tuple(centres),
            np.array([*centres.values()]),
            matrix,
            derived,
            {**other.outside_simulations, **self.outside_simulations},
            _intersect_bounds(self.bounds, other.bounds),
            MarginalisedBounds(precision, Constraints.concatenate(*constraints)),
            {**other.labels, **self.labels},
        )

    def fix(self, *names: str) -> Fisher:
        """With these parameters known exactly, at their values in `centre`."""
        require_known(names, self.names, "parameter")
        free = ~np.isin(self.names, names)
        precision, constraints = self._get_marginalised_bounds()
        basis = scipy.linalg.block_diag(np.eye(len(free))[:, free], np.eye(len(precision)))
        return Fisher(
            tuple(name for name in self.names if name not in names),
            self.centre[free],
            self.matrix[free][:, free],
            {name: (value, gradient[free]) for name, (value, gradient) in self.derived.items()},
            self.outside_simulations,
            {name: pair for name, pair in self.bounds.items() if name not in names},
            MarginalisedBounds(precision, constraints.transform(basis)),
            self.labels,
        )

    def marginal(self, *names: str) -> Fisher:
        """Of these parameters alone. Name a derived one, such as S8, to change variables."""
        known, centre, jacobian = self._linearise_outputs()
        require_known(names, known, "parameter")
        index = [known.index(name) for name in names]
        regularised = self._regularise_precision()
        jacobian = np.pad(jacobian[index], ((0, 0), (0, len(regularised) - len(self.names))))
        block = jacobian @ np.linalg.solve(regularised, jacobian.T)
        _require_invertible(block, names, "{} depend on one another.")
        kept = {name: pair for name, pair in self.bounds.items() if name in names}
        removed = {name: pair for name, pair in self.bounds.items() if name not in names}
        matrix, latent = change_variables(
            *self._build_joint(removed), jacobian, np.diag(regularised) ** -0.5
        )
        return Fisher(
            names, centre[index], matrix, {}, self.outside_simulations, kept, latent, self.labels
        )

    def figure_of_merit(self, *names: str) -> float:
        """1 / sqrt(det) of the marginalised covariance of these parameters."""
        return float(np.exp(-np.linalg.slogdet(self.marginal(*names).covariance)[1] / 2))

    def summary(self) -> dict[str, Any]:
        """What `Chains.summary` gives, with None for the sampler's diagnostics.

        A mean differs from `centre` where the bounds truncate one side more than the other.
        """
        names, means, _ = self._with_derived()
        rows = zip(names, means.tolist(), self.errors.values(), strict=True)
        return {
            "parameters": {name: {"mean": mean, "std": std} for name, mean, std in rows},
            **dict.fromkeys(["rhat_max", "ess_min", "divergences"]),
            "centre_outside_simulations": dict(self.outside_simulations),
            "fisher": {
                "names": list(self.names),
                "matrix": self.matrix.tolist(),
                "centre": self.centre.tolist(),
            },
        }

    def to_getdist(self) -> Any:
        """A GetDist `GaussianND` with the means and covariance, derived parameters included."""
        from getdist.gaussian_mixtures import GaussianND

        names, means, covariance = self._with_derived()
        # Derived parameters make the matrix singular, which GetDist cannot take.
        covariance += 1e-6 * np.diag(np.diag(covariance) + 1e-30)
        return GaussianND(
            means,
            covariance,
            names=[*create_getdist_names(names).values()],
            labels=[self.labels.get(name) or latex_label(name) for name in names],
        )

    def _to_traced(self) -> TracedFisher:
        """The square-root form, to combine with traced values."""
        precision, constraints = self._build_joint({})
        scales, values, vectors = _diagonalise(precision)
        root = as_float(np.sqrt(values.clip(0))[:, None] * vectors.T * scales)
        return TracedFisher(
            self.names,
            self.centre,
            root,
            self.derived,
            self.outside_simulations,
            self.bounds,
            constraints,
        )

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self._compute_moments(np.zeros(len(self.names)))

    def _compute_moments(self, pull: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean's offset from `centre` and the covariance, if ln L has the gradient `pull`."""
        self._regularise_precision()  # Raises unless the distribution can be normalised.
        precision, constraints = self._build_joint(self.bounds)
        count, pull = len(self.names), np.pad(pull, (0, len(precision) - len(pull)))
        offset, covariance = compute_truncated_moments(precision, pull, constraints)
        return offset[:count], covariance[:count, :count]

    def _get_marginalised_bounds(self) -> MarginalisedBounds:
        unconstrained = Constraints.create_empty(len(self.names))
        return self.marginalised_bounds or MarginalisedBounds(np.empty((0, 0)), unconstrained)

    def _build_joint(
        self, bounds: Mapping[str, tuple[float, float]]
    ) -> tuple[np.ndarray, Constraints]:
        """The precision and constraints of the offsets from `centre` and the latent variables."""
        latent_precision, constraints = self._get_marginalised_bounds()
        precision = scipy.linalg.block_diag(self.matrix, latent_precision)
        index = [self.names.index(name) for name in bounds]
        low, high = np.reshape([*bounds.values()], (-1, 2)).T - self.centre[index]
        box = Constraints(np.eye(len(precision))[index], low, high)
        return precision, box.concatenate(constraints)

    def _regularise_precision(self) -> np.ndarray:
        """The joint precision with a Gaussian for each pair of bounds. Raises if it is singular."""
        precision, constraints = self._build_joint(self.bounds)
        regularised = precision + constraints.compute_uniform_precision()
        latent_names = ["a marginalised parameter"] * (len(precision) - len(self.names))
        _require_invertible(regularised, [*self.names, *latent_names], _SINGULAR_MESSAGE)
        return regularised

    def _linearise_outputs(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The names, central values and Jacobian of the parameters and the derived ones."""
        centre = np.array([*self.centre, *(value for value, _ in self.derived.values())])
        jacobian = np.vstack([np.eye(len(self.names)), *(g for _, g in self.derived.values())])
        return [*self.names, *self.derived], centre, jacobian

    def _with_derived(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        (names, centre, jacobian), (offset, covariance) = self._linearise_outputs(), self._moments
        return names, centre + jacobian @ offset, jacobian @ covariance @ jacobian.T


def _intersect_bounds(
    first: Mapping[str, tuple[float, float]], second: Mapping[str, tuple[float, float]]
) -> dict[str, tuple[float, float]]:
    bounds = {**first, **second}
    for name in first.keys() & second.keys():
        low, high = max(first[name][0], second[name][0]), min(first[name][1], second[name][1])
        if low >= high:
            raise ValueError(
                f"The bounds of {name}, {first[name]} and {second[name]}, do not overlap."
            )
        bounds[name] = low, high
    return bounds


def _diagonalise(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scales that give `matrix` a unit diagonal, and then its eigenvalues and eigenvectors."""
    scales = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1))
    return scales, *np.linalg.eigh(matrix / np.outer(scales, scales))


def _require_invertible(matrix: np.ndarray, names: Sequence[str], message: str) -> None:
    """Raise `message`, formatted with the `names` in the null space, if `matrix` is singular."""
    _, values, vectors = _diagonalise(matrix)
    if values[0] < 1e-10:
        degenerate = {n: None for n, x in zip(names, vectors[:, 0], strict=True) if abs(x) > 0.2}
        raise ValueError(message.format(", ".join(degenerate)))
