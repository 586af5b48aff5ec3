import numpy as np
import pytest

from arr_jax.data import pipeline
from arr_jax.data.crops import Crops
from arr_jax.data.dataset import Dataset, Sides
from arr_jax.data.inputs import PixelInput
from arr_jax.data.segments import Segment
from arr_jax.data.sources.video import Video
from arr_jax.data.tasks import TASKS, Labelling
from arr_jax.data.timing import Sampling
from arr_jax.data.windows import Windows
from arr_jax.example import NO_LABEL
from arr_jax.vocabulary import Vocabulary
from tests.helpers import numbered_frames, write_video

UNKNOWN = 8
TRAIN = [(0.5, 1, 0), (1.1, 2, 1), (2, 3, UNKNOWN), (5, 6, 2), (6, 7, 3), (8, 9, 4)]


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    """Windows over one video whose red is the frame number and whose green is the column."""
    frames = numbered_frames(100)
    frames[..., 1] = np.arange(48)
    video = Video(write_video(tmp_path_factory.mktemp("windows") / "v.avi", frames))
    rows = {"train": TRAIN, "val": [(3, 4, 7)]}
    splits = {split: [Segment("v", *row, "") for row in rows[split]] for split in rows}
    input = PixelInput(
        sampling=Sampling(4, 2, 1.0, 1.0), encoder=None, crops=Crops(32, 16, 3), videos={"v": video}
    )
    data = Dataset(Vocabulary(tuple("abcdefgh")), splits, input, Sides(scored="train"))
    labelling = Labelling(TASKS, "unknown")
    return lambda training: Windows(data, labelling, training=training)


def example(windows, index, seed=0):
    return windows.example(index, np.random.default_rng(seed))


def test_a_window_holds_the_frames_that_the_time_rules_name(make):
    window = example(make(True), 3)  # It starts at 6 s.
    assert window.clips.shape == (4, 2, 16, 16, 3)
    assert window.clips[:, :, 0, 0, 0].tolist() == [[15, 20], [25, 30], [35, 40], [45, 50]]


def test_held_out_labels_reach_evaluation_but_not_training(make):
    training, evaluation = example(make(True), 3), example(make(False), 3)
    assert training.labels["current"].tolist() == [[UNKNOWN, NO_LABEL, UNKNOWN, 2]]
    assert training.labels["next"].tolist() == [[NO_LABEL, UNKNOWN, 2, 3]]
    assert evaluation.labels["current"][0].tolist() == [UNKNOWN, 7, UNKNOWN, 2]


def test_nothing_is_read_for_clips_before_the_video(make):
    nothing, little = example(make(True), 0), example(make(True), 1)
    assert not nothing.observed.any() and not nothing.clips.any()
    assert nothing.real.all() and nothing.labels["next"][0, -1] == 0
    assert little.observed.tolist() == [[False, False, False, True]]
    assert little.clips[-1, :, 0, 0, 0].tolist() == [0, 1]


def test_a_windows_clips_share_one_random_crop(make):
    lefts = [np.unique(example(make(True), 3, seed).clips[:, :, 0, 0, 1]) for seed in range(10)]
    assert all(len(left) == 1 for left in lefts)
    assert len(np.unique(lefts)) > 5


def test_evaluation_takes_three_crops_along_the_longer_side(make):
    window = example(make(False), 3)
    assert window.clips[window.windows][:, 0, 0, 0, 0, 1].tolist() == [0, 16, 32]

    upright = np.arange(48 * 32).reshape(1, 48, 32, 1)
    corners = [divmod(crop[0, 0, 0, 0], 32) for crop in Crops(32, 16, 3).spread(upright)]
    assert corners == [(0, 8), (16, 8), (32, 8)]
    assert [divmod(crop[0, 0, 0, 0], 32) for crop in Crops(32, 16, 1).spread(upright)] == [(16, 8)]


def targets(batches):
    return [t for batch in batches for t in batch.labels["next"][batch.real[:, 0], 0, -1].tolist()]


@pytest.mark.parametrize("batch_size", [1, 2, 5, 8])
def test_each_target_counts_once_an_epoch(make, batch_size):
    steps = -(-len(make(True)) // batch_size)
    batches = list(pipeline.training_batches(make(True), batch_size, range(2 * steps), 0, 2))
    first, second = targets(batches[:steps]), targets(batches[steps:])

    assert {len(batch.clips) for batch in batches} == {batch_size}
    assert sorted(first) == sorted(second) == [0, 1, 2, 3, 4]
    assert first != second
    assert targets(pipeline.evaluation_batches(make(False), batch_size, 2)) == [0, 1, 2, 3, 4]


def test_a_batch_depends_on_the_seed_and_the_step_alone(make):
    def clips(steps, seed, threads):
        return [b.clips for b in pipeline.training_batches(make(True), 2, steps, seed, threads)]

    np.testing.assert_array_equal(clips(range(7), 0, 1)[4:], clips(range(4, 7), 0, 3))
    assert not np.array_equal(clips(range(3), 0, 1), clips(range(3), 1, 1))
