"""Levenberg-Marquardt within a box, as an Optimistix solver."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optimistix as optx
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxemu._core.numerics import matmul

_MAX_STEP_COUNT = 100
_DAMPING = 1e-4  # Of the Gauss-Newton step, so that a coordinate may be unconstrained.
_BOUND_TOLERANCE = 1e-6


class BoundedSolution(NamedTuple):
    """What `solve_bounded_least_squares` returns."""

    position: Array
    is_converged: Array
    is_at_bound: Array
    """Whether any coordinate lies on a bound."""
    chi2: Array
    """At `position`, by the linear model of the last step. It is not differentiable."""


def solve_bounded_least_squares(
    compute_residuals: Callable[[Array], Array],
    start: Array,
    bounds: Array,
    scales: Array,
    *,
    is_differentiable: bool = True,
) -> BoundedSolution:
    """Minimise chi^2 = |`compute_residuals`(x)|^2 from `start` within `bounds` (2, coordinate).

    It converges once a Gauss-Newton step would gain less than 0.01 in float32, or 1e-6 in float64,
    and then takes that step. `scales` are the widths of the priors. Derivatives of the solution
    come from the implicit function theorem, in which an active bound replaces stationarity.
    Without `is_differentiable`, the gradient that this needs is not traced.
    """
    start, scales = jax.lax.stop_gradient((jnp.clip(start, *bounds), scales))
    low, high = (bounds - start) / scales
    evaluate = jax.jit(lambda offset: compute_residuals(start + scales * offset))
    tolerance = 1e-6 if start.dtype == jnp.float64 else 1e-2

    @jax.jit
    def factorise(offset: Array) -> Array:
        columns = jnp.column_stack(jax.jacfwd(lambda x: (evaluate(x),) * 2, has_aux=True)(offset))
        return jnp.linalg.qr(jnp.pad(columns, ((0, len(offset)), (0, 0))), mode="r")

    def evaluate_compressed(offset: Array, _: None) -> Array:
        """Equal in chi^2 and in its linear model. The solver's state then omits the model's."""
        factor = factorise(point := jax.lax.stop_gradient(offset))
        return factor[:, -1] + matmul(factor[:, :-1], offset - point)

    def solve(_: Any, offset: Array) -> tuple[Array, tuple[Array, Array]]:
        solver = _BoundedSolver(low, high, tolerance)
        solution = optx.least_squares(
            evaluate_compressed, solver, offset, max_steps=_MAX_STEP_COUNT, throw=False
        )
        is_converged = (solution.result == optx.RESULTS.successful).astype(offset.dtype)
        return solution.value, (is_converged, solution.stats["chi2"])

    def compute_optimality(offset: Array) -> Array:
        gradient = jax.grad(lambda offset: jnp.sum(evaluate(offset) ** 2))(offset)
        gradient = jnp.where(offset - low < _BOUND_TOLERANCE, offset - low, gradient)
        return jnp.where(high - offset < _BOUND_TOLERANCE, offset - high, gradient)

    def solve_tangent(linearised: Callable[[Array], Array], tangent: Array) -> Array:
        return jnp.linalg.solve(jax.vmap(linearised, out_axes=1)(jnp.eye(len(start))), tangent)

    origin = 0 * start  # Batched with `start`, so `vmap` of the loop transforms the model once.
    if is_differentiable:
        # Optimistix's own adjoint ignores bounds, and raises if any row of a batch is NaN.
        offset, (is_converged, chi2) = jax.lax.custom_root(
            compute_optimality, origin, solve, solve_tangent, has_aux=True
        )
    else:
        offset, (is_converged, chi2) = solve(None, origin)
    is_at_bound = jnp.any(jnp.minimum(offset - low, high - offset) < _BOUND_TOLERANCE)
    position = start + scales * offset
    position += jax.lax.stop_gradient(jnp.clip(position, *bounds) - position)  # Rounding only.
    return BoundedSolution(position, is_converged > 0, is_at_bound, chi2)


class _LinearModel(NamedTuple):
    """chi^2 = |`triangle` @ step + `residuals`|^2 + constant, about `position`."""

    position: Array
    triangle: Array
    residuals: Array
    newton_step: Array
    newton_gain: Array


class _BoundedDescent(optx.AbstractDescent):
    low: Array
    high: Array

    def init(self, y: Array, f_info_struct: Any) -> _LinearModel:
        zero = jnp.zeros_like(y)
        return _LinearModel(y, jnp.outer(zero, zero), zero, zero, jnp.array(jnp.inf, y.dtype))

    def query(self, y: Array, f_info: Any, state: _LinearModel) -> _LinearModel:
        triangle, residuals = f_info.jac.as_matrix()[:-1], f_info.residual[:-1]
        return state._replace(position=y, triangle=triangle, residuals=residuals)

    def step(self, step_size: Array, state: _LinearModel) -> tuple[Array, optx.RESULTS]:
        # This method cannot update `state`, so `_BoundedSolver.step` calls `solve_steps` instead.
        return jnp.zeros_like(state.position), optx.RESULTS.successful

    def solve_steps(self, step_size: Array, model: _LinearModel) -> tuple[Array, _LinearModel]:
        """The damped step, and `model` with its Gauss-Newton step. As a batch they compile once."""
        dampings = jnp.stack([1 / step_size, _DAMPING]).astype(model.position.dtype)
        damped_step, newton_step = jax.vmap(self._solve, (None, 0))(model, dampings)
        change = matmul(model.triangle, newton_step)
        gain = jnp.maximum(
            jnp.abs(matmul(change, 2 * model.residuals + change)), jnp.sum(change**2)
        )
        return damped_step, model._replace(newton_step=newton_step, newton_gain=gain)

    def _solve(self, model: _LinearModel, damping: Array) -> Array:
        """The damped step, by a primal active-set method."""
        low, high = self.low - model.position, self.high - model.position

        def find_held(step: Array) -> Array:
            gradient = matmul(model.residuals + matmul(model.triangle, step), model.triangle)
            return jnp.where(gradient > 0, step - low, high - step) < _BOUND_TOLERANCE / 2

        def refine(state: tuple[Array, ...]) -> tuple[Array, ...]:
            count, step, is_held, _ = state
            held_step = jnp.where(is_held, step, 0)
            ridge = jnp.diag(jnp.where(is_held, 1, jnp.sqrt(damping)))
            rotation, triangle = jnp.linalg.qr(jnp.vstack([model.triangle * ~is_held, ridge]))
            target = model.residuals + matmul(model.triangle, held_step)
            change = held_step - step
            change -= solve_triangular(triangle, matmul(target, rotation[: len(step)])) * ~is_held
            # Clipping after a whole step can raise chi^2, while stopping at the first bound cannot.
            room = jnp.where(change < 0, step - low, high - step)
            is_blocked = jnp.abs(change) > room
            fraction = jnp.min(jnp.where(is_blocked, room.clip(0) / jnp.abs(change), 1))
            step = jnp.clip(step + fraction * change, low, high)
            # A coordinate that the step would take outside is held, whatever its gradient.
            is_stopped = jnp.where(change < 0, step - low, high - step) < _BOUND_TOLERANCE / 2
            is_stopped &= ~is_held
            new_held = jnp.where(is_stopped.any(), is_held | is_stopped, is_held & find_held(step))
            return count + 1, step, new_held, (new_held != is_held).any()

        zero = jnp.zeros_like(low)
        initial = jnp.array(0), zero, find_held(zero), jnp.array(True)
        return jax.lax.while_loop(lambda x: x[3] & (x[0] < 3 * len(low)), refine, initial)[1]


class _BoundedSolver(optx.AbstractGaussNewton):
    descent: optx.AbstractDescent
    search: optx.AbstractSearch
    atol: float
    """The gain in chi^2 below which it has converged."""
    rtol: float
    norm: Callable[[Any], Array]
    verbose: Callable[..., None]

    def __init__(self, low: Array, high: Array, tolerance: float) -> None:
        self.descent = _BoundedDescent(low, high)
        self.search = optx.ClassicalTrustRegion(
            high_cutoff=0.75, high_constant=10.0, low_constant=0.1
        )
        self.atol, self.rtol, self.norm = tolerance, 0.0, optx.two_norm
        self.verbose = _skip_logging

    def step(
        self, fn: Any, y: Array, args: Any, options: Any, state: Any, tags: Any
    ) -> tuple[Array, Any, Any]:
        y, state, aux = super().step(fn, y, args, options, state, tags)
        assert isinstance(self.descent, _BoundedDescent)
        step, model = self.descent.solve_steps(state.search_state.step_size, state.descent_state)
        return y, replace(state, y_eval=y + step, descent_state=model), aux

    def terminate(
        self, fn: Any, y: Array, args: Any, options: Any, state: Any, tags: Any
    ) -> tuple[Array, optx.RESULTS]:
        # The default waits for an accepted small step, which float32's noise in chi^2 can prevent.
        gain = state.descent_state.newton_gain
        result = optx.RESULTS.where(jnp.isnan(gain), optx.RESULTS.nonfinite, state.result)
        return ~(gain > self.atol), result

    def postprocess(
        self,
        fn: Any,
        y: Array,
        aux: Any,
        args: Any,
        options: Any,
        state: Any,
        tags: Any,
        result: Any,
    ) -> tuple[Array, Any, dict[str, Any]]:
        model = state.descent_state
        residuals = model.residuals + matmul(model.triangle, model.newton_step)
        chi2 = jnp.sum(residuals**2) + state.f_info.residual[-1] ** 2
        return y + model.newton_step, aux, {"chi2": chi2}


def _skip_logging(**values: Any) -> None:
    pass
