"""What `conv.fused_conv` hands to its definition, or to its kernels."""

from typing import NamedTuple, TypeVar

from jax import Array

from redjax.ops.features import Features

Size = TypeVar("Size", int, Array)


class Settings(NamedTuple):
    """The static arguments.

    Attributes:
        padded: By (K - 1) // 2 zeros a side, for a kernel of side K.
        slope: The factor on negative results: 1 for none, 0 for a ReLU.
        sums: Also give the sums that batch norm needs.
        input_relu: As `Features.relu`.
    """

    stride: int = 1
    padded: bool = True
    slope: float = 1.0
    sums: bool = False
    input_relu: bool = False

    def margin(self, kernel_size: int) -> int:
        return (kernel_size - 1) // 2 * self.padded

    def output_size(self, size: Size, kernel_size: int) -> Size:
        return (size + 2 * self.margin(kernel_size) - kernel_size) // self.stride + 1


class Inputs(NamedTuple):
    """The arguments that have a row for each image."""

    arrays: tuple[Array, ...]
    skip: Array | None


class Weights(NamedTuple):
    """The arguments that all images share.

    Without a kernel there is only the elementwise work. The last three are those of `Features`.
    """

    kernel: Array | None
    gain: Array | None
    bias: Array | None
    input_gain: Array | None
    input_shift: Array | None
    extent: Array | None

    def shape(self, inputs: Inputs) -> tuple[int, ...]:
        """The kernel's [K, K, I, O], or without one the identity's."""
        channels = inputs.arrays[0].shape[-1]
        return (1, 1, channels, channels) if self.kernel is None else self.kernel.shape

    def features(self, values: Array, settings: Settings) -> Features:
        return Features(values, self.input_gain, self.input_shift, settings.input_relu, self.extent)
