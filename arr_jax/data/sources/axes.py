"""Which axis of a `.npy` file is time. Mistaking it would put the future into every row."""

from collections.abc import Sequence

AXES = {"auto": None, "frames,width": False, "width,frames": True}
"""The values of `data.feature_axes`, and whether each has the frames last."""


def has_frames_last(
    shapes: Sequence[tuple[int, ...]], labelled: float, usually: bool, width: int | None
) -> bool | None:
    """Whether a dataset's files are [width, frames]. None if they could be read either way.

    `labelled` is the row at which the longest labels end. `usually` is the custom for this kind
    of dataset, and `width` is what an earlier run on it took.
    """
    first, last = (len({shape[axis] for shape in shapes}) for axis in (0, 1))
    if first != last or not shapes:
        return last > first  # The width is the same in every file, and the length is not.
    lengths = [max(shape[axis] for shape in shapes) for axis in (0, 1)]
    shorter, longer = sorted(lengths)
    if shorter == longer:
        return None
    shorter_is_last = lengths[1] == shorter
    if labelled > shorter + 1:
        return not shorter_is_last
    # Either axis could hold the labels. The shorter is time if they fill it, or most of it.
    if labelled >= shorter - 1 or (labelled > shorter / 2 and shorter_is_last == usually):
        return shorter_is_last
    return lengths[0] == width if width in lengths else None
