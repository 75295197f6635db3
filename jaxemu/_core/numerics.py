"""Small numerical tools that the physics packages share."""

from collections.abc import Callable
from functools import reduce
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.static import convert_integers, intern_constant

Values = Array | np.ndarray
"""An array. NumPy arrays are set-up constants, which stay in float64 until they meet JAX."""

Scalar = float | Array


def namespace(*arrays: Any) -> ModuleType:
    """NumPy if no argument belongs to JAX, so that constants are folded before compilation."""
    return jnp if any(isinstance(array, Array) for array in arrays) else np


def full_precision(*operands: Values) -> Any:
    """For a product of `operands`. By default GPUs round float32 to TF32, and TPUs further.

    On a CPU, `HIGHEST` makes a matrix-vector product ten times slower, and naming the algorithm
    does not. TPUs lack that algorithm, so it cannot serve everywhere.
    """
    presets, highest = jax.lax.DotAlgorithmPreset, jax.lax.Precision.HIGHEST
    named = {"float32": presets.F32_F32_F32, "float64": presets.F64_F64_F64}
    kind = jnp.result_type(*operands).name
    return named[kind] if jax.default_backend() == "cpu" and kind in named else highest


def einsum(subscripts: str, *operands: Values) -> Array:
    """`jnp.einsum` at full precision."""
    return jnp.einsum(
        subscripts, *map(intern_constant, operands), precision=full_precision(*operands)
    )


def matmul(left: Values, right: Values) -> Array:
    """`left @ right` at full precision."""
    return jnp.matmul(
        intern_constant(left), intern_constant(right), precision=full_precision(left, right)
    )


def multiply_matrices(left: Values, right: Values) -> Values:
    """`left @ right` in NumPy if neither belongs to JAX, and else `matmul`."""
    return left @ right if namespace(left, right) is np else matmul(left, right)


def sum_rows(array: Array) -> Array:
    """The sum over a short first axis. XLA fuses this, where a CPU's reduction is slow."""
    return reduce(jnp.add, jnp.unstack(array))


def as_float(values: Any) -> Array:
    """An array of JAX's current floating-point type."""
    return jnp.asarray(intern_constant(convert_integers(values)), dtype=float)


def gauss_legendre(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def fix_signs(columns: np.ndarray) -> np.ndarray:
    """Flip eigenvectors so that they do not depend on the LAPACK build.

    The first entry that reaches half of a column's largest magnitude becomes positive.
    """
    magnitude = np.abs(columns)
    leading = np.argmax(magnitude >= 0.5 * magnitude.max(axis=0), axis=0)
    return columns * np.sign(columns[leading, np.arange(columns.shape[1])])


def softplus(x: Values) -> Array:
    """ln(1 + e^x) for x below 80, with fewer operations than the overflow-proof form."""
    return jnp.log(1 + jnp.exp(x))


def with_forward_jacobian(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """`function` of a short vector, differentiated through its Jacobian in every mode.

    For a loop with few inputs, that is far cheaper than running it backwards.
    """

    def differentiate(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        jacobian, value = jax.jacfwd(lambda x: (function(x),) * 2, has_aux=True)(*primals)
        return value, matmul(jacobian, *tangents)

    wrapped = jax.custom_jvp(function)
    wrapped.defjvp(differentiate)
    return wrapped
