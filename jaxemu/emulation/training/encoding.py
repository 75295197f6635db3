"""Between a training set on disk and the numbers that a regression fits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np

from jaxemu.emulation.generation.training_set import TrainingSet, read_chunk
from jaxemu.emulation.regression.input_scaling import InputScaling
from jaxemu.emulation.regression.pca import PCA
from jaxemu.emulation.training.disk_array import DiskArray
from jaxemu.emulation.training.summary import TrainingSetSummary


class OutputPart(NamedTuple):
    """Some of the flat outputs, which have principal components and a regression of their own."""

    entries: slice
    pca: PCA
    amplitude_rms: np.ndarray


class EncodedDataset(NamedTuple):
    """The samples to fit, on disk, and the held-out ones. Each list has an item for each part."""

    inputs: DiskArray
    targets: list[DiskArray]
    jacobians: list[DiskArray]
    """Empty for a set without derivatives."""
    held_out_inputs: np.ndarray
    held_out_targets: list[np.ndarray]


@dataclass(frozen=True, eq=False)
class Encoder:
    """Scales the inputs, and turns the outputs, or their logarithm, into amplitudes."""

    scaling: InputScaling
    log_outputs: bool
    parts: Sequence[OutputPart]

    def encode(
        self, summary: TrainingSetSummary, held_out_indices: np.ndarray, file: BinaryIO
    ) -> EncodedDataset:
        """Write the training samples to the temporary `file`, in one pass over the set."""
        arrays, part_count = (
            self._allocate_arrays(file, summary, len(held_out_indices)),
            len(self.parts),
        )
        held_out = [
            np.empty((len(held_out_indices), x.shape[1]), np.float32)
            for x in arrays[: 1 + part_count]
        ]
        start = 0
        chunks = map(read_chunk, summary.chunk_paths)
        for chunk in (chunk for chunk in chunks if len(chunk.outputs)):
            first, last = np.searchsorted(
                held_out_indices, [start, start + len(chunk.outputs)]
            ).tolist()
            local_indices = held_out_indices[first:last] - start
            for index, rows in enumerate(self._encode_chunk(chunk)):
                arrays[index].write(start - first, np.delete(rows, local_indices, axis=0))
                if index < len(held_out):
                    held_out[index][first:last] = rows[local_indices]
            start += len(chunk.outputs)
        return EncodedDataset(
            arrays[0],
            arrays[1 : 1 + part_count],
            arrays[1 + part_count :],
            held_out[0],
            held_out[1:],
        )

    def _allocate_arrays(
        self, file: BinaryIO, summary: TrainingSetSummary, held_out_count: int
    ) -> list[DiskArray]:
        """For the inputs, the targets of each part, and any Jacobians of each part."""
        inputs, targets = (
            (len(self.scaling.names),),
            [(len(part.pca.components),) for part in self.parts],
        )
        jacobians = [inputs + shape for shape in targets if summary.example.derivatives]
        arrays, offset, size = [], 0, summary.size - held_out_count
        for shape in (inputs, *targets, *jacobians):
            arrays.append(DiskArray(file, offset, (size, *shape)))
            offset = arrays[-1].get_byte_offset(size)
        return arrays

    def _encode_chunk(self, chunk: TrainingSet) -> Iterator[np.ndarray]:
        """What `chunk` adds to each of the `_allocate_arrays`."""
        names, inputs = self.scaling.names, chunk.good_inputs
        values = np.stack([inputs[name] for name in names], axis=1)
        outputs = chunk.outputs.reshape(len(values), -1).astype(float)
        targets = np.log(outputs) if self.log_outputs else outputs
        yield np.asarray(self.scaling(values))
        yield from (part.pca.encode(targets[:, part.entries]) for part in self.parts)
        if chunk.derivatives:
            jacobians = np.stack([chunk.derivatives[name] for name in names], axis=1)
            jacobians = (
                jacobians.reshape(*values.shape, -1)
                * self.scaling.compute_inverse_derivative(values)[..., None]
            )
            jacobians = jacobians / outputs[:, None] if self.log_outputs else jacobians
            yield from (part.pca.project(jacobians[..., part.entries]) for part in self.parts)
