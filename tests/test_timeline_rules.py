"""The parts of the timeline recipe, each against values that are worked out by hand."""

import dataclasses

import jax
import numpy as np
import optax
import pytest

import arr_jax
from arr_jax.config.resolve import resolve
from arr_jax.data.segments import Segment
from arr_jax.data.tasks import Window, timeline_tasks
from arr_jax.data.timing import Timeline
from arr_jax.evaluation import alerts, timeline
from arr_jax.evaluation.calibration import Calibration
from arr_jax.evaluation.moments import Moments
from arr_jax.example import NO_LABEL
from arr_jax.models.heads import SoonHead
from arr_jax.models.memory import moving_averages, summed_averages

INF = np.inf


def segments(*rows):
    return [Segment("v", *row, "") for row in rows]


def moments_of(soon, starts, horizon=2.0):
    """One video with one action, which starts at these seconds."""
    times = np.arange(len(soon), dtype=float)
    line = Timeline(segments(*((x, x + 0.5, 0) for x in starts)), 1, end=len(soon))
    waits, scores = line.waits(times), np.float32(soon)[:, None, None]
    truth = line.labels(times), waits[:, :1], waits[:, 1]
    return Moments(np.full(len(soon), "v"), times, *truth, np.array([horizon]), 1.0, None, scores)


def test_waits_count_to_the_next_start_after_a_moment_and_stop_at_the_end():
    line = Timeline(segments((2, 3, 0), (3, 5, 2), (5, 6, 1), (7, 8, 0)), unknown=2, end=10)

    waits = line.waits(np.array([0.0, 2, 6, 9]))

    assert waits.tolist() == [[2, 5, 10], [5, 3, 8], [1, INF, 4], [INF, INF, 1]]
    assert line.next_actions(np.array([0.0, 2, 6, 7])).tolist() == [0, 1, 0, NO_LABEL]


def test_nothing_is_known_from_a_held_out_segment_on():
    line = Timeline(segments((1, 2, 0), (7, 8, 1)), 2, held_out=segments((4, 6, 1)), end=10)

    assert line.waits(np.array([0.0, 5, 6])).tolist() == [[1, INF, 4], [INF, INF, 0], [INF, 1, 4]]
    assert line.next_actions(np.array([2.0, 6])).tolist() == [NO_LABEL, 1]


def test_a_videos_end_is_no_evidence_that_nothing_followed():
    # An action starts within 10 s half of the time, always after 5 s. Most videos end before that.
    head = SoonHead((5.0, 10.0))
    labels = np.float32([[7, 20], [INF, 20], *[[INF, 5]] * 8])[None]

    def loss(logits):
        return head.loss(np.ones((1, 10, 1, 1)) * logits, labels, np.ones((1, 10), bool))

    logits, gradient = np.ones((2, 2), np.float32), jax.jit(jax.grad(loss))
    for _ in range(200):
        logits = optax.apply_updates(logits, -gradient(logits))

    assert head.probabilities(logits)[:, 0].tolist() == pytest.approx([0, 0.5], abs=0.01)


def test_the_memory_holds_exact_means():
    means = moving_averages(np.arange(1.0, 7).reshape(1, 6, 1), count=3)

    assert [x[0, -1, 0] for x in means] == [6, 5.5, 4.5]
    assert [x[0, 1, 0] for x in means] == [2, 1.5, 0.75]


def test_one_event_gives_one_alert_though_its_probability_wavers():
    soon = [0, 0.9, 0.1, 0.9, 0, 0, 0, 0.9, 0, 0, 0, 0, 0, 0.9]
    moments = moments_of(soon, starts=[2.5, 11.5])

    raised = alerts.raised(moments, np.array([0.5]), 2.0)

    assert np.flatnonzero(raised).tolist() == [1, 7, 13]
    assert alerts.metrics(moments, raised, 2.0, ["a"])["a"] == {
        "events": 2,
        "raised": 2,  # The video ends too soon to judge the last.
        "precision": 50,
        "recall": 50,
        "false_alarms_per_hour": pytest.approx(3600 / 14),
        "median_lead_seconds": 1.5,
    }


@pytest.mark.parametrize(
    ("precision", "false_alarms", "least", "most"),
    [(0.5, None, 0, 0.4), (0.9, None, 0.6, 0.8), (0, 1, 0.6, 0.8)],
)
def test_a_threshold_warns_of_most_events_as_far_as_is_wanted(precision, false_alarms, least, most):
    # Four clear events, two faint ones, and two false alarms in between.
    peaks = [0.8] * 4 + [0.4] * 2 + [0.6] * 2
    soon = np.kron(peaks, [0, 1, 0, 0, 0, 0])
    moments = moments_of(soon, starts=6 * np.arange(6) + 2.5)

    (threshold,) = alerts.fit_thresholds(moments, alerts.Wanted(2.0, precision, false_alarms))

    assert least < threshold <= most


def test_too_few_events_give_a_note_and_no_threshold():
    moments = moments_of(np.kron([0.9] * 4, [0, 1, 0, 0, 0, 0]), starts=6 * np.arange(4) + 2.5)

    calibration = Calibration.fit(moments, alerts.Wanted(2.0, 0.5, None), ["rare"])

    assert calibration.thresholds == {}
    assert "under 5 times" in calibration.notes[0]


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    true = rng.uniform(0.05, 0.95, 4000)
    said = true**3 / (true**3 + (1 - true) ** 3)
    moments = moments_of(said, np.flatnonzero(rng.random(4000) < true) + 0.25, horizon=1.0)

    calibration = Calibration.fit(moments, alerts.Wanted(1.0, 0.5, None), ["a"])

    assert calibration.applied_to(moments).soon.ravel() == pytest.approx(true, abs=0.03)


def test_calibrated_probabilities_never_fall_as_the_horizon_grows():
    calibration = Calibration([1.0, 1.0], [0.0, -3.0], 1.0, {}, [])

    assert calibration(np.array([[0.4], [0.5]]))[:, 0].tolist() == pytest.approx([0.4, 0.4])


def test_average_precision_shares_ties_and_skips_actions_that_never_start():
    scores = np.array([[0.9, 0.5, 1], [0.8, 0.5, 1], [0.7, 0.5, 1], [0.1, 0.5, 1]])
    starts = np.array([[1, 1, 0], [0, 0, 0], [1, 0, 0], [0, 0, 0]], bool)

    assert timeline.mean_ap(scores, starts) == pytest.approx(100 * ((1 + 2 / 3) / 2 + 1 / 4) / 2)


def test_segmental_scores_leave_out_unknown():
    true, found = [0, 0, 0, 0, 2, 1, 1, 1, 1, 1], [0, 0, 0, 2, 2, 1, 0, 1, 1, 1]
    moments = moments_of(np.zeros(10), [])
    moments = dataclasses.replace(moments, label=np.array(true), current=np.eye(3)[found])

    assert timeline.of_segments(moments) == pytest.approx({"edit": 50, "f1_50": 100 * 4 / 6})


def test_the_next_action_counts_less_the_further_off_it_is():
    sampling = resolve(arr_jax.load_config("custom_frozen")).input.sampling
    line = Timeline([Segment("v", 5, 6, 1, "")], 2, [], 7)
    (task,) = timeline_tasks(sampling, (), recognises=False)

    actions, weights = task.labels(Window(line, np.arange(1.0, 7), None, None)).T

    assert actions[:4].tolist() == [1] * 4
    np.testing.assert_allclose(weights, [4 / 4, 4 / 3, 4 / 2, 4, 0, 0])


def test_summed_averages_are_the_sum_of_each_spans_average():
    x = np.random.default_rng(0).standard_normal((2, 20, 4, 3), np.float32)
    each = [moving_averages(x[:, :, span], 4)[span] for span in range(4)]
    np.testing.assert_allclose(summed_averages(x), sum(each), atol=1e-6)
