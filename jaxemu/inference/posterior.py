"""Likelihoods and priors, combined by parameter name."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxemu._core.batching import in_batches
from jaxemu._core.checked_methods import add_range_checks, call_unchecked
from jaxemu._core.dynamic import Dynamic, Partitioned, convert_leaves, create_instance
from jaxemu._core.names import require_known
from jaxemu._core.numerics import Scalar, Values, as_float, multiply_matrices
from jaxemu._core.packing import Packed
from jaxemu._core.ranges import (
    Limit,
    are_constraints_satisfied,
    enforce_concrete,
    jit_with_range_checks,
)
from jaxemu._core.static import jit_with_lru_cache
from jaxemu._core.tracing import holds_tracers
from jaxemu.inference.prior_table import PriorTable, is_built_in
from jaxemu.inference.target import COMPILATION_CACHE_SIZE
from jaxemu.likelihoods.base import Likelihood
from jaxemu.model import Params, require_present, require_scalars
from jaxemu.priors import JointNormal, Prior

_NEGLIGIBLE_MASS = 1e-6
_PRIOR_CACHE_SIZE = 16  # As many as `log_likelihood` keeps.


@dataclass(frozen=True, eq=False)
class Posterior(Dynamic):
    """The parameters in `priors` vary, those in `fixed` do not, and the rest take defaults.

    It is a pytree whose leaves are the data and the parameters of the priors, and both may be
    traced. Posteriors that differ only in those share their compiled code.

    Args:
        likelihoods: Independent data sets.
        priors: By parameter name. Their order is that of every vector and matrix.
        fixed: Values by parameter name.
        tied: For a parameter, the name of the one whose value it takes.
        derive: Further quantities to report, by name.
        correlated: Joint priors of further parameters.

    Raises:
        ValueError: A name is unknown or has two roles, no parameter varies, or a concrete prior
            reaches beyond the range of a model.
    """

    _LEAF_FIELDS = ("likelihoods", "priors", "correlated")

    likelihoods: Sequence[Likelihood]
    priors: Mapping[str, Prior]
    fixed: Mapping[str, float] = field(default_factory=dict)
    tied: Mapping[str, str] = field(default_factory=dict)
    """Parameters that take the value of another, which may be one that no model knows."""
    derive: Mapping[str, Callable[[Params], Scalar]] = field(default_factory=dict)
    """Further quantities to report, as JAX functions of the parameters and the derived ones."""
    correlated: Sequence[JointNormal] = ()
    """Priors of further parameters. Their marginals join `priors`."""

    def __post_init__(self) -> None:
        marginals = [pair for joint in self.correlated for pair in joint.marginals.items()]
        for name, prior in marginals:
            is_distinct = name in self.priors and (
                holds_tracers(prior, self.priors[name]) or self.priors[name] != prior
            )
            if is_distinct or [n for n, _ in marginals].count(name) > 1:
                raise ValueError(f"{name} has two priors.")
        vars(self)["priors"] = {**self.priors, **dict(marginals)}
        known = {name: None for likelihood in self.likelihoods for name in likelihood.ranges}
        require_known(self.tied, known, "parameter to tie")
        known |= dict.fromkeys(self.tied.values())
        require_known(self.priors, known, "parameter")
        ignored = {name: None for x in self.likelihoods for name in x.ignored_names}
        require_known(self.fixed, known | ignored, "parameter")
        require_known(self.tied.values(), [*self.priors, *self.fixed], "parameter to tie to")
        for name in self.tied.keys() & {*self.priors, *self.fixed}:
            raise ValueError(f"{name} is tied, so it can be neither fixed nor given a prior.")
        for name in self.priors.keys() & self.fixed.keys():
            raise ValueError(f"{name} is both fixed and given a prior.")
        priors, given = dict(self.priors), {*self.priors, *self.fixed, *self.tied}
        for likelihood in self.likelihoods:
            self._check_prior_ranges(likelihood)
            priors |= {n: p for n, p in likelihood.latent_priors.items() if n not in given}
        if not priors:
            raise ValueError("No parameter has a prior, so there is nothing to infer.")
        vars(self).update(likelihoods=tuple(self.likelihoods), priors=priors, fixed={**self.fixed})

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The parameters that vary, in the order of every vector and matrix."""
        return tuple(self.priors)

    @cached_property
    def labels(self) -> dict[str, str]:
        """The LaTeX labels that the likelihoods' models declare, by parameter name."""
        # A user's model may have a field of that name for another purpose.
        declared = [x.model.labels for x in self.likelihoods if isinstance(x.model.labels, Mapping)]
        return {name: label for labels in declared for name, label in labels.items() if label}

    @cached_property
    def bounds(self) -> np.ndarray:
        """Those of the priors, with shape (2, parameters)."""
        return cast("np.ndarray", self._prior_table.bounds)

    @cached_property
    def derived_names(self) -> tuple[str, ...]:
        """The names of the derived parameters. Raises if a model lacks one of its own."""
        abstract = dict.fromkeys(self.names, jax.ShapeDtypeStruct((), jnp.result_type(float)))
        return tuple(
            jax.eval_shape(lambda p: (self.limits(p), call_unchecked(self.derived, p))[1], abstract)
        )

    def with_data(self, *vectors: ArrayLike | None) -> Self:
        """Return a copy with other data, which shares the compiled code.

        Args:
            *vectors: For each likelihood, what its `with_data` takes, or None to keep its data.

        Raises:
            ValueError: The number of vectors differs from that of the likelihoods.
        """
        if len(vectors) != len(self.likelihoods):
            raise ValueError(
                f"Got {len(vectors)} data vectors for {len(self.likelihoods)} likelihoods."
                " Give one vector, or None, for each."
            )
        pairs = zip(self.likelihoods, vectors, strict=True)
        likelihoods = tuple(x if data is None else x.with_data(data) for x, data in pairs)
        return create_instance(type(self), self.__getstate__() | {"likelihoods": likelihoods})

    def inputs(self, likelihood: Likelihood, params: Params) -> dict[str, Scalar]:
        """What one likelihood takes of the varying `params` and the fixed ones."""
        self._check_names(params)
        return {n: v for n, v in self.expanded(params).items() if n in likelihood.ranges}

    def fill_defaults(self, params: Params) -> dict[str, Scalar]:
        """Every varying parameter in the order of `names`, from `params` or else its default."""
        values: dict[str, Any] = {}
        for likelihood in self.likelihoods:
            model = likelihood.model
            linear = [name for name in self.names if model.template(name) is not None]
            values |= {**dict.fromkeys([*likelihood.latent_priors, *linear], 0.0), **model.defaults}
        require_known(params, self.names, "varying parameter")
        require_present(self.names, values := values | dict(params))
        return {n: values[n] if holds_tracers(values[n]) else float(values[n]) for n in self.names}

    def expanded(self, params: Params) -> dict[str, Scalar]:
        """`params` with the fixed and the tied parameters."""
        values = {**self.fixed, **params}
        return values | {name: values[source] for name, source in self.tied.items()}

    def limits(self, params: Params) -> list[Limit]:
        """All that the likelihoods require of `params`."""
        return [x for like in self.likelihoods for x in like.limits(self.inputs(like, params))]

    @jit_with_range_checks(lambda self, params: self.limits(params), density=True)
    def log_likelihood(self, params: Params) -> Array:
        """The sum of ln L at a dict of the varying parameters."""
        terms = [
            call_unchecked(x.log_likelihood, x.complete(self.inputs(x, params)))
            for x in self.likelihoods
        ]
        return sum(terms, start=as_float(0))

    def compute_chi2(self, params: Params) -> Array:
        """The sum of the likelihoods' chi-squared, without the priors, at the varying `params`."""
        terms = [x.compute_chi2(self.inputs(x, params)) for x in self.likelihoods]
        return sum(terms, start=as_float(0))

    def log_density(self, params: Params) -> Array:
        """ln(likelihood times prior) at a dict of the varying parameters."""
        return self.log_likelihood(params) + self.log_prior(params)

    def log_prior(self, params: Params) -> Array:
        """The normalised log-density of the prior, which is -inf outside its bounds."""
        self._check_names(params)
        require_scalars(params)
        return self._compute_log_prior(Packed.of(dict(params)))

    @cached_property
    def prior_precision(self) -> Values:
        """What the priors add to a Fisher matrix."""
        root = self._prior_table.compute_precision_root()
        return multiply_matrices(root.T, root)

    def from_real_space(self, position: Values) -> tuple[dict[str, Array], Array]:
        """Parameters at an unbounded `position` vector, and the prior's log-density there."""
        position = as_float(position)
        if position.shape != (len(self.names),):
            raise ValueError(
                f"position has shape {position.shape}, but {len(self.names)} parameters vary."
            )
        params = convert_leaves(self._prior_table).transform_position(position)
        return params, -jnp.sum(position**2 + np.log(2 * np.pi)) / 2

    def to_real_space(self, vectors: np.ndarray) -> np.ndarray:
        """The unbounded positions of `vectors`, which have the parameters on their last axis."""
        columns = zip(self.priors.values(), np.moveaxis(vectors, -1, 0), strict=True)
        mixed = np.stack([prior.to_real_line(x.astype(float)) for prior, x in columns], axis=-1)
        correlations = self._prior_table.correlations
        return mixed if correlations is None else mixed @ correlations.whitening.T

    def real_space_log_density(self, position: Array) -> Array:
        """The log-density of an unbounded vector: what a gradient-based sampler takes."""
        params, log_prior = self.from_real_space(position)
        return self.log_likelihood(params) + log_prior

    def derived(self, params: Params) -> dict[str, Array]:
        """The models' derived parameters that are neither varied nor fixed."""
        found = self._ask_models("derived", params)
        known = self.expanded(params) | found
        found |= {name: as_float(function(known)) for name, function in self.derive.items()}
        return {n: v for n, v in found.items() if n not in self.names and n not in self.fixed}

    def numpyro_model(self) -> dict[str, Any]:
        """A NumPyro model. It returns the parameters, so that a larger model can build on them."""
        import numpyro

        params: dict[str, Any] = {
            n: numpyro.sample(n, p.to_numpyro()) for n, p in self.priors.items()
        }
        if self.correlated:
            coupling = convert_leaves(self._prior_table).compute_log_coupling(params)
            numpyro.factor("prior_correlations", coupling)
        numpyro.factor("log_likelihood", self.log_likelihood(params))
        return params | {n: numpyro.deterministic(n, x) for n, x in self.derived(params).items()}

    def extrapolations(self, params: Params) -> dict[str, Array]:
        """For each model fitted to simulations, whether `params` lie outside them."""
        enforce_concrete(self.limits, params)
        return self._ask_models("extrapolations", params)

    def describe(self, positions: np.ndarray) -> tuple[dict[str, np.ndarray], ...]:
        """Parameters, derived parameters, extrapolation flags and log-priors at many positions.

        Raises:
            OutOfRangeError: A position is outside the range of a model.
        """
        rows = positions.reshape(-1, len(self.names))
        for row in rows[~self.are_in_range(rows)]:
            enforce_concrete(self.limits, self.from_real_space(row)[0])
        return self._describe_positions(positions)

    def are_in_range(self, positions: np.ndarray) -> np.ndarray:
        """For each row of `positions` in the unbounded space, whether every model accepts it."""
        return in_batches(self._without_data._check_batch, positions, batch_size=512)

    def _describe_positions(self, positions: np.ndarray) -> tuple[dict[str, np.ndarray], ...]:
        flat = in_batches(self._describe_batch, positions.reshape(-1, len(self.names)))
        return jax.tree.map(lambda x: x.reshape(positions.shape[:-1]), flat)

    @jit_with_lru_cache(COMPILATION_CACHE_SIZE)
    @partial(jax.vmap, in_axes=(None, 0))
    def _describe_batch(self, position: Array) -> tuple[dict[str, Array], ...]:
        params, log_prior = self.from_real_space(position)
        log_priors = {"real_space": log_prior, "physical": self.log_prior(params)}
        derived = call_unchecked(self.derived, params)
        return params, derived, self._ask_models("extrapolations", params), log_priors

    @jit_with_lru_cache(COMPILATION_CACHE_SIZE)
    @partial(jax.vmap, in_axes=(None, 0))
    def _check_batch(self, position: Array) -> Array:
        return are_constraints_satisfied(self.limits(self.from_real_space(position)[0]))

    @jit_with_lru_cache(_PRIOR_CACHE_SIZE)
    def _compute_log_prior(self, params: Packed) -> Array:
        return convert_leaves(self._prior_table).compute_log_density(params.unpack())

    def _get_call_limits(self, params: Params) -> list[Limit]:
        return self.limits(params)

    def _check_names(self, params: Params) -> None:
        require_known(params, self.names, "varying parameter")
        require_present(self.names, params)

    def _get_structure_key(self) -> Hashable | None:
        if type(self) is not Posterior or not all(map(is_built_in, self.priors.values())):
            return None  # A user's code may read the priors while it is traced.
        return (
            tuple(likelihood._skeleton for likelihood in self.likelihoods),
            self.names,
            tuple((name, float(value)) for name, value in self.fixed.items()),
            tuple(self.tied.items()),
            tuple((name, id(function)) for name, function in self.derive.items()),
        )

    def _get_template_state(self) -> dict[str, Any]:
        skeletons = tuple(likelihood._skeleton for likelihood in self.likelihoods)
        return super()._get_template_state() | {"likelihoods": skeletons, "names": self.names}

    def _compute_arrays(self) -> tuple[tuple[Partitioned, ...], PriorTable]:
        # On the host, so that each precision can be derived from it.
        parts = [
            (x._skeleton, None if x._skeleton.is_static else x._arrays) for x in self.likelihoods
        ]
        return tuple(Partitioned(*part) for part in parts), self._prior_table

    def _restore_fields(self, arrays: Any) -> dict[str, Any]:
        parts, table = arrays
        return {"likelihoods": tuple(part.combine() for part in parts), "_prior_table": table}

    @cached_property
    def _prior_table(self) -> PriorTable:
        return PriorTable.from_priors(self.priors, self.correlated)

    @cached_property
    def _without_data(self) -> Self:
        """An equivalent for `limits` and `moments`, which skips the algebra on the data."""
        likelihoods = tuple(likelihood._drop_data() for likelihood in self.likelihoods)
        return create_instance(type(self), self.__getstate__() | {"likelihoods": likelihoods})

    def _ask_models(self, method: str, params: Params) -> dict[str, Array]:
        answers: dict[str, Array] = {}
        for likelihood in self.likelihoods:
            complete = likelihood.complete(self.inputs(likelihood, params))
            answers |= call_unchecked(
                getattr(likelihood.model, method), likelihood.model_params(complete)
            )
        return answers

    def _check_prior_ranges(self, likelihood: Likelihood) -> None:
        for name, (low, high) in likelihood.ranges.items():
            prior = self.priors.get(self.tied.get(name, name))
            if prior is None or holds_tracers(prior):
                continue  # The density is -inf wherever a traced prior exceeds the range.
            if prior.mass_within(low, high) < 1 - _NEGLIGIBLE_MASS:
                raise ValueError(
                    f"The prior of {name} reaches beyond [{low:g}, {high:g}], the range of"
                    f" {type(likelihood.model).__name__}. Give it bounds within that range."
                )


add_range_checks(Posterior, "derived")
