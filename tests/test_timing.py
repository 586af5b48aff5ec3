import numpy as np
import pytest

from arr_jax.data import timing
from arr_jax.data.segments import Segment
from arr_jax.example import NO_LABEL

UNKNOWN = 9


def segments(*rows):
    return [Segment("v", start, stop, action, "") for start, stop, action in rows]


def labels(rows, ends, held_out=(), unlabeled="unknown"):
    timeline = timing.Timeline(segments(*rows), UNKNOWN, segments(*held_out))
    ends = np.array(ends, float)
    true, previous = timeline.labels(ends), timeline.previous_actions(ends)
    return timing.fill_gaps(true, previous, UNKNOWN, unlabeled, np.random.default_rng(0)).tolist()


def test_clips_end_an_anticipation_time_before_the_target():
    sampling = timing.Sampling(
        num_clips=3, frames_per_clip=4, anticipation_time=0.5, clip_seconds=2
    )
    ends = sampling.clip_ends(10)
    assert ends.tolist() == [5.5, 7.5, 9.5]
    assert sampling.frame_times(ends)[-1].tolist() == [8, 8.5, 9, 9.5]


def test_a_clip_that_only_begins_before_the_video_repeats_its_first_frame():
    sampling = timing.Sampling(3, 4, 1, 1)
    ends = sampling.clip_ends(1.25)
    assert timing.is_observed(ends).tolist() == [False, False, True]
    assert sampling.frame_times(ends)[-1].tolist() == [0, 0, 0, 0.25]


def test_comparisons_allow_a_microsecond():
    end = 17 / 15 - 1
    assert end < 2 / 15
    assert timing.frames_shown(np.arange(5) / 15, np.array([end, end - 2e-6])).tolist() == [2, 1]
    assert labels([(0, 2 / 15, 0), (2 / 15, 1, 1)], [end, end - 2e-6]) == [1, 0]
    assert timing.is_observed(np.array([-1e-7, -2e-6])).tolist() == [True, False]


def test_a_segment_holds_its_start_but_not_its_stop():
    assert labels([(1, 2, 3)], [-1, 0.5, 1, 2]) == [NO_LABEL, UNKNOWN, 3, UNKNOWN]
    assert labels([], [1]) == [UNKNOWN]


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        ((2, 9, 5), (1, 4, 0)),  # The latest to start,
        ((1, 4, 5), (1, 9, 0)),  # then the earliest to stop,
        ((0.3, 4, 5), (0.1 + 0.2, 9, 0)),
        ((1, 4, 0), (1, 4, 5)),  # then the lowest class.
    ],
)
def test_overlapping_segments(winner, loser):
    assert labels([winner, loser], [3]) == labels([loser, winner], [3]) == [winner[2]]


def test_time_in_a_held_out_segment_has_no_label():
    assert labels([(0, 3, 1)], [1, 2.5, 3.5, 5], held_out=[(2, 4, 2)]) == [
        1,
        NO_LABEL,
        NO_LABEL,
        UNKNOWN,
    ]


def test_gaps_can_take_the_action_that_stopped_last():
    rows = [(1, 5, 1), (2, 3, 2), (5, 6, UNKNOWN), (8, 9, 3)]
    filled = labels(rows, [-1, 0.5, 2.5, 5.5, 7, 9], unlabeled="previous")
    assert filled == [NO_LABEL, UNKNOWN, 2, 1, 1, 3]


def test_gaps_can_take_random_actions():
    filled = labels([(0, 1, 4)], [-1, 0.5, *range(2, 300)], unlabeled="random")
    assert filled[:2] == [NO_LABEL, 4]
    assert set(filled[2:]) == set(range(UNKNOWN))


def test_each_position_predicts_the_next_label_and_the_last_the_target():
    assert timing.next_labels(np.array([4, 5, 6]), target=7).tolist() == [5, 6, 7]
