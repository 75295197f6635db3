"""Training a network by gradient descent: seeded, resumable, and parallel over devices."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from jaxemu._core.schema import Section
from jaxemu._io.checkpoints import Checkpoint
from jaxemu.emulation.regression.dataset import RegressionDataset

if TYPE_CHECKING:
    from optax import GradientTransformation

_READ_BLOCK_ROWS = 32  # A disk reads contiguous rows far faster than single ones.
_VALIDATION_COUNT = 200  # Evaluations of the held-out rows in a whole training.
_BLOCK_BYTES = 2**27

_LOSSES: dict[str, Callable[[Array], Array]] = {
    "chi2": lambda chi2: chi2,
    "sqrt": lambda chi2: jnp.sqrt(chi2 + 1e-4),
    "huber": lambda chi2: jnp.sqrt(1 + 2 * chi2) - 1,
}


class Descent(Section):
    """The settings of a network's optimiser.

    Args:
        epochs: The number of passes over the training set.
        batch_size: The number of samples in a step, over all devices.
        optimiser: "muon" or "adamw".
        learning_rate: The maximum rate. It is reached after 2% of the steps, and decays to zero.
        weight_decay: The coefficient of decoupled weight decay.
        loss: The mean of Delta chi^2 ("chi2", Eq. 6 of Zhong et al. 2024), of its square root
            ("sqrt"), or of the first below 1 and the second above ("huber").
        derivative_weight: The weight of Delta chi^2 in the derivative along a random direction, per
            half of each range. It needs samples generated with `derivatives=True`.

    Raises:
        ValueError: An argument is out of range.
    """

    epochs: PositiveInt = 300
    batch_size: PositiveInt = Field(256, le=2**20)
    optimiser: Literal["muon", "adamw"] = "muon"
    learning_rate: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 0.02
    loss: Literal["chi2", "sqrt", "huber"] = "sqrt"
    derivative_weight: NonNegativeFloat = 0.0

    def run(
        self, apply: Callable[[PyTree, Array], Array], weights: PyTree, problem: RegressionDataset
    ) -> PyTree:
        """Train `apply(weights, inputs)`, and return the weights that did best when held out."""
        if self.derivative_weight and problem.jacobians is None:
            raise ValueError("derivative_weight needs a training set generated with derivatives.")
        mesh = Mesh(np.array(jax.local_devices()), "batch")
        batch = max(min(self.batch_size, len(problem.inputs)) // mesh.size, 1) * mesh.size
        steps = self.epochs * -(-len(problem.inputs) // batch)
        row_bytes = (
            4
            * problem.targets.shape[1]
            * (1 + problem.inputs.shape[1] * bool(self.derivative_weight))
        )
        block = max(min(steps // _VALIDATION_COUNT, _BLOCK_BYTES // (batch * row_bytes)), 1)
        blocks = -(-steps // block)

        optimiser = self._create_optimiser(blocks * block)
        run_steps = jax.jit(partial(self._run_steps, apply, optimiser.update))
        predict = jax.jit(apply)
        state = {"weights": weights, "optimiser": optimiser.init(weights), "best": weights}
        checkpoint = Checkpoint(problem.checkpoint, (self, mesh.size, problem.fingerprint))
        state, curve = checkpoint.restore((state, np.empty((0, 4))))
        problem.curve[:] = curve.tolist()
        state = jax.device_put(state, NamedSharding(mesh, PartitionSpec()))
        by_batch = NamedSharding(mesh, PartitionSpec(None, "batch"))

        for index in problem.track_progress(range(len(problem.curve), blocks), total=blocks):
            data = jax.device_put(self._load_batches(problem, index, (block, batch)), by_batch)
            state["weights"], state["optimiser"] = run_steps(
                state["weights"], state["optimiser"], data
            )
            if problem.record_validation(
                (index + 1) * block, predict(state["weights"], problem.held_out_inputs)
            ):
                state["best"] = state["weights"]
            checkpoint.save((state, np.array(problem.curve)), force=index + 1 == blocks)
        return state["best"]

    def _create_optimiser(self, steps: int) -> "GradientTransformation":  # noqa: UP037
        import optax

        warmup = steps // 50
        schedule = optax.join_schedules(
            [
                optax.linear_schedule(0, self.learning_rate, warmup),
                optax.polynomial_schedule(self.learning_rate, 0, 1.5, steps - warmup),
            ],
            [warmup],
        )
        if self.optimiser == "adamw":
            return optax.adamw(schedule, weight_decay=self.weight_decay)
        return optax.contrib.muon(schedule, beta=0.99, weight_decay=self.weight_decay)

    def _load_batches(
        self, problem: RegressionDataset, index: int, shape: tuple[int, int]
    ) -> list[np.ndarray]:
        """Inputs and targets of a block of steps, then any directions and their derivatives."""
        rng = np.random.default_rng([problem.seed, 0, index])
        count = shape[0] * shape[1]
        rows = np.sort(_get_shuffled_rows(len(problem.inputs), index * count, count, problem.seed))
        data = [problem.inputs[rows], problem.targets[rows]]
        if self.derivative_weight and problem.jacobians is not None:
            directions = rng.choice([-1, 1], data[0].shape) / np.sqrt(data[0].shape[1])
            data += [directions, np.einsum("ri,rio->ro", directions, problem.jacobians[rows])]
        order = rng.permutation(count).reshape(shape)
        return [np.asarray(x, np.float32)[order] for x in data]

    def _run_steps(
        self,
        apply: Callable,
        update: Callable,
        weights: PyTree,
        state: PyTree,
        data: list[Array],
    ) -> PyTree:
        def loss(weights: PyTree, inputs: Array, targets: Array, *derivative_data: Array) -> Array:
            if not derivative_data:
                return _LOSSES[self.loss](
                    jnp.sum((apply(weights, inputs) - targets) ** 2, 1)
                ).mean()
            value, tangent = jax.jvp(partial(apply, weights), (inputs,), derivative_data[:1])
            squares = (value - targets) ** 2 + self.derivative_weight * (
                tangent - derivative_data[1]
            ) ** 2
            return _LOSSES[self.loss](squares.sum(axis=1)).mean()

        def step(carry: tuple[PyTree, PyTree], batch: list[Array]) -> tuple[PyTree, None]:
            weights, state = carry
            updates, state = update(jax.grad(loss)(weights, *batch), state, weights)
            return (jax.tree.map(jnp.add, weights, updates), state), None

        return jax.lax.scan(step, (weights, state), data)[0]


def _get_shuffled_rows(size: int, start: int, count: int, seed: int) -> np.ndarray:
    """A slice of the infinite sequence in which every epoch visits each row once."""
    block = _READ_BLOCK_ROWS if size > 1000 * _READ_BLOCK_ROWS else 1
    parts = []
    for epoch in range(start // size, (start + count - 1) // size + 1):
        rng = np.random.default_rng([seed, 1, epoch])
        read_blocks = np.append(rng.permutation(size // block), size // block)
        positions = np.arange(max(start - epoch * size, 0), min(start + count - epoch * size, size))
        parts.append(
            (read_blocks[positions // block] * block + positions % block + rng.integers(size))
            % size
        )
    return np.concatenate(parts)
