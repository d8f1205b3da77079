"""From a user's array to a stack, and back."""

from dataclasses import dataclass

import numpy as np

from recon.measurement.basics import Array, InputError, check_size, dimensions
from recon.measurement.basics.errors import MAX_IMAGE_VALUES

_MOST_CHANNELS = 4096
_MOST_VALUES = 4 * MAX_IMAGE_VALUES


@dataclass(frozen=True)
class Layout:
    """Which of an array's axes are channel, frame, y and x. Those that it lacks are added after its own."""

    shape: tuple[int, ...]
    order: tuple[int, ...]

    @classmethod
    def of(cls, shape: tuple[int, ...], channel_axis: int | None) -> Layout:
        """A `channel_axis` one past the last says that there are no channels."""
        if not 2 <= len(shape) <= 4 or min(shape) < 1:
            raise InputError(f"a stack has 2 to 4 axes, but this is {dimensions(shape)}")
        check_size("the stack", shape, _MOST_VALUES)
        if channel_axis is None:
            _refuse_channels_first(shape)
            channel_axis = max(2, len(shape) - 1)
        if not -len(shape) <= channel_axis <= min(3, len(shape)):
            raise InputError(
                f"--channel-axis {channel_axis} is not an axis of {dimensions(shape)}; use 0 to {len(shape) - 1}"
            )
        channel_axis += len(shape) * (channel_axis < 0)
        padded = (*shape, 1, 1)[:4]
        others = [axis for axis in range(4) if axis != channel_axis]
        frame = min(reversed(others), key=lambda axis: padded[axis])  # patches lie in the two longest axes
        check_size("the stack's channel axis", [padded[channel_axis]], _MOST_CHANNELS, "channels")
        return cls(shape, (channel_axis, frame, *(axis for axis in others if axis != frame)))

    def stacked(self, array: Array) -> Array:
        """A view."""
        return array[(..., *[None] * (4 - array.ndim))].transpose(self.order)

    def restored(self, stack: Array) -> Array:
        return stack.transpose(np.argsort(self.order)).squeeze(tuple(range(len(self.shape), 4)))

    def stacked_mask(self, mask: Array) -> Array:
        """A mask of pixels, with or without the channel axis, as [channel or 1, frame, y, x]."""
        if mask.shape == self.shape:
            return self.stacked(mask != 0)
        shape = [1 if axis == self.order[0] else side for axis, side in enumerate(self.shape)]
        if np.squeeze(mask).shape != tuple(side for side in shape if side > 1):
            raise InputError(
                f"the mask is {dimensions(mask.shape)}, but the stack's pixels are {dimensions([side for side in shape if side > 1])}"
            )
        return self.stacked(mask.reshape(shape) != 0)


def _refuse_channels_first(shape: tuple[int, ...]) -> None:
    if len(shape) == 3 and shape[2] > 4:
        first, middle, last = shape
        if first < middle == last or (2.5 * first <= min(middle, last) and last <= 2 * middle):
            raise InputError(
                f"{dimensions(shape)} looks channels-first; say --channel-axis 0 if it is, or --channel-axis 2 if they are last"
            )
