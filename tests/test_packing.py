"""Seeded properties of the examples in which targets share clips."""

import numpy as np
import pytest

from arr_jax.data import pipeline
from arr_jax.data.dataset import Dataset
from arr_jax.data.inputs import Input
from arr_jax.data.packing import PackedWindows
from arr_jax.data.segments import Segment
from arr_jax.data.tasks import TASKS, Labelling
from arr_jax.data.timing import Sampling, Timeline
from arr_jax.data.windows import Windows
from arr_jax.example import NO_LABEL
from arr_jax.vocabulary import Vocabulary

TARGETS = 90


class Ends(Input):
    """A clip is its video's number and its end."""

    def read(self, video, ends, labels, rng, training):
        return [np.column_stack([np.full(len(ends), int(video)), ends])]


def random_case(seed):
    """Each target has a class of its own. Some coincide, and some start too early for any clip."""
    rng = np.random.default_rng(seed)
    starts = rng.uniform(0, rng.choice([10, 60, 600]), TARGETS).round(1)
    segments = sorted(
        Segment(str(rng.integers(3)), start, start + rng.uniform(0.2, 4), i, "")
        for i, start in enumerate(starts)
    )
    ahead, t = rng.choice([0.5, 1, 2]), int(rng.integers(1, 9))
    sampling = Sampling(t, 2, ahead, ahead / rng.choice([1, 2]))
    input = Ends(sampling=sampling, encoder=None)
    data = Dataset(Vocabulary(tuple(map(str, range(TARGETS)))), {"train": segments}, input)
    windows = Windows(data, Labelling(TASKS, "unknown"), training=True)
    return windows, PackedWindows(windows, int(rng.integers(t, 40)), seed)


@pytest.mark.parametrize("seed", range(20))
def test_a_packed_window_is_the_targets_own_moved_by_at_most_half_a_step(seed):
    windows, packed = random_case(seed)
    sampling, targets, seen = windows.input.sampling, {s.action: s for s in windows.targets}, []
    for index in range(packed.count(epoch=1)):
        example = packed.example(index, np.random.default_rng(0), epoch=1)
        used = np.unique(example.windows[example.observed])
        assert len(np.unique(example.clips[used], axis=0)) == len(used)
        assert not example.observed[~example.real].any()
        for m in np.flatnonzero(example.real):
            target, observed = targets[example.labels["next"][m, -1]], example.observed[m]
            videos, ends = example.clips[example.windows[m, observed]].T
            exact = sampling.clip_ends(target.start)
            timeline = Timeline([s for s in windows.targets if s.video == target.video], TARGETS)
            seen.append(target.action)

            assert set(videos) <= {int(target.video)}
            assert np.all(np.abs(ends - exact[observed]) <= sampling.anticipation_time / 2 + 1e-6)
            assert np.all(exact[~observed] < sampling.clip_seconds / 2)
            np.testing.assert_allclose(np.diff(ends), sampling.clip_seconds)
            np.testing.assert_array_equal(
                example.labels["current"][m, observed], timeline.labels(ends)
            )
            np.testing.assert_array_equal(
                example.labels["next"][m, :-1], example.labels["current"][m, 1:]
            )
            assert set(example.labels["current"][m, ~observed]) <= {NO_LABEL}
    assert sorted(seen) == list(range(TARGETS))


def test_epochs_differ_in_phase_and_a_resumed_run_reads_the_same():
    _, packed = random_case(0)
    first, second = (-(-packed.count(epoch) // 4) for epoch in (0, 1))

    def batches(start):
        return list(pipeline.training_batches(packed, 4, range(start, first + second), 0, 1))

    whole = batches(0)

    epochs = whole[:first], whole[first:]
    assert [sum(batch.real.sum() for batch in epoch) for epoch in epochs] == [TARGETS] * 2
    assert set.intersection(*({x for b in e for x in b.clips[..., 1].flat} for e in epochs)) <= {0}
    np.testing.assert_equal(batches(first + 1), whole[first + 1 :])
