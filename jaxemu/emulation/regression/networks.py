"""Neural networks: the three of Zhong et al. (2024), section 2.1 and Fig. 1.

To add one, subclass `Network` and join it to `AnyNetwork`. Flax is slow to import, so it is
imported only when a network runs.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field, PositiveInt, field_validator

from jaxemu._core.numerics import Values, as_float, einsum, full_precision
from jaxemu._core.schema import Section
from jaxemu.emulation.regression.dataset import RegressionDataset
from jaxemu.emulation.regression.descent import Descent

if TYPE_CHECKING:
    from flax.linen import Module

MAX_WEIGHTS = 10**9


def _apply_dense(x: Array, width: int, **options: Any) -> Array:
    import flax.linen as nn

    return nn.Dense(width, precision=full_precision(x), **options)(x)


class Network(Section):
    """Hidden layers, and then a linear output layer. Its fields are its keys in a config."""

    activation: Literal["prelu", "silu"] = "prelu"
    training: Descent = Descent()

    @abstractmethod
    def hidden(self, x: Array) -> Array:
        """The hidden layers, for inputs on the last axis, as in a compact Flax module."""

    def layer(self, x: Array, width: int) -> Array:
        """A dense layer and the activation."""
        import flax.linen as nn

        x = _apply_dense(x, width)
        return nn.PReLU(negative_slope_init=0.25)(x) if self.activation == "prelu" else nn.silu(x)

    def module(self, outputs: int) -> "Module":  # noqa: UP037 (Flax is not imported yet.)
        """The Flax module."""
        import flax.linen as nn

        class Layers(nn.Module):
            @nn.compact
            def __call__(_, x: Array) -> Array:
                zeros = nn.initializers.zeros
                return _apply_dense(self.hidden(x), outputs, kernel_init=zeros, name="output")

        return Layers()

    def fit(self, problem: RegressionDataset) -> Mapping[str, np.ndarray]:
        """Train from seeded weights, or from the problem's checkpoint."""
        from flax.traverse_util import flatten_dict

        module, key = self.module(len(problem.target_rms)), jax.random.key(problem.seed)
        shapes = jax.eval_shape(module.init, key, problem.held_out_inputs[0])
        if sum(leaf.size for leaf in jax.tree.leaves(shapes)) > MAX_WEIGHTS:
            raise ValueError(
                f"The network has more than the limit of {MAX_WEIGHTS} weights. Lower width."
            )
        # Outputs in a nearly common unit learn several times faster than ones of unit variance.
        scale = 0.1 * problem.target_rms**0.25 * problem.target_rms.max() ** 0.75
        weights = self.training.run(
            lambda weights, x: as_float(scale) * cast("Array", module.apply(weights, x)),
            jax.jit(module.init)(key, problem.held_out_inputs[0]),
            problem,
        )
        return flatten_dict(jax.device_get(weights), sep="/") | {"scale": scale}

    def regression(self, arrays: Mapping[str, np.ndarray]) -> Callable[[Values], Array]:
        """The prediction at one point."""
        from flax.traverse_util import unflatten_dict

        weights = unflatten_dict({n: x for n, x in arrays.items() if n != "scale"}, sep="/")
        module = self.module(len(arrays["scale"]))
        return lambda x: (
            as_float(arrays["scale"])
            * cast("Array", module.apply(jax.tree.map(as_float, weights), x))
        )


class MLP(Network):
    """A stack of dense layers. The default sizes are those of Zhong et al. (2024).

    Args:
        activation: "prelu" as in the paper, or "silu", whose derivatives are continuous.
        training: The optimiser's settings.
        type: The architecture's name in a config.
        width: The number of units in each hidden layer.
        depth: The number of hidden layers, from 1 to 100.

    Raises:
        ValueError: An argument is out of range.
    """

    type: Literal["mlp"] = "mlp"
    width: PositiveInt = 512
    depth: int = Field(5, ge=1, le=100)

    def hidden(self, x: Array) -> Array:
        """A stack of `depth` layers."""
        for _ in range(self.depth):
            x = self.layer(x, self.width)
        return x


class ResMLP(Network):
    """Dense layers with residual connections. The default sizes are those of Zhong et al. (2024).

    Args:
        activation: "prelu" as in the paper, or "silu", whose derivatives are continuous.
        training: The optimiser's settings.
        type: The architecture's name in a config.
        width: The number of units in each hidden layer.
        depth: The odd number of hidden layers, from 3 to 101: one, and then pairs.

    Raises:
        ValueError: An argument is out of range.
    """

    type: Literal["resmlp"] = "resmlp"
    width: PositiveInt = 1024
    depth: int = Field(5, ge=3, le=101)

    @field_validator("depth")
    @classmethod
    def _check_depth(cls, depth: int) -> int:
        if depth % 2 == 0:
            raise ValueError(f"a ResMLP's depth must be odd, not {depth}")
        return depth

    def hidden(self, x: Array) -> Array:
        """After the first layer, a residual connection spans every two."""
        x = self.layer(x, self.width)
        for _ in range(self.depth // 2):
            x = x + self.layer(self.layer(x, self.width), self.width)
        return x


class Transformer(Network):
    """Self-attention between input embeddings. The default sizes are those of Zhong et al. (2024).

    Args:
        activation: "prelu" as in the paper, or "silu", whose derivatives are continuous.
        training: The optimiser's settings.
        type: The architecture's name in a config.
        embeddings: The number of linear embeddings of the inputs.
        width: The size of each embedding.
        blocks: The number of attention blocks, from 1 to 100.

    Raises:
        ValueError: An argument is out of range.
    """

    type: Literal["transformer"] = "transformer"
    embeddings: PositiveInt = 25
    width: PositiveInt = 200
    blocks: int = Field(3, ge=1, le=100)

    def hidden(self, x: Array) -> Array:
        """Linear embeddings of the inputs, then blocks of self-attention and one shared MLP."""
        import flax.linen as nn

        batch, width = x.shape[:-1], self.width
        x = self.layer(x, self.embeddings * width).reshape(*batch, self.embeddings, width)
        for _ in range(self.blocks):
            query, key, value = jnp.split(_apply_dense(x, 3 * width), 3, axis=-1)
            attention = nn.softmax(einsum("...id,...jd->...ij", query, key) / np.sqrt(width))
            x = nn.LayerNorm()(x + einsum("...ij,...jd->...id", attention, value))
            x = nn.LayerNorm()(x + _apply_dense(self.layer(x, width), width))
        return x.reshape(*batch, -1)


AnyNetwork = MLP | ResMLP | Transformer
