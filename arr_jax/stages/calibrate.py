"""The stage that calibrates `soon` and sets the alerts' thresholds, on the validation videos."""

import logging

from arr_jax.config.experiment import ScoreSpec, TimelineSpec
from arr_jax.data.windows import Windows
from arr_jax.evaluation import evaluator
from arr_jax.evaluation.calibration import Calibration
from arr_jax.models import abstract, build_model
from arr_jax.runs import Weights, Workdir

logger = logging.getLogger(__name__)


def calibrate(
    spec: ScoreSpec, timeline: TimelineSpec, run: Workdir, windows: Windows, weights: Weights
) -> None:
    """Stores the calibration that the videos of `windows` give. There may be none."""
    vocabulary, wanted = windows.data.vocabulary, timeline.alerts
    if windows.videos:
        model = abstract(build_model, spec.model, windows.input.encoder, vocabulary)
        params = spec.batching.layout().put_params(weights.for_inference(model))
        moments = evaluator.at_moments(model, params, spec.batching, windows, timeline.horizons)
        calibration = Calibration.fit(moments, wanted, vocabulary.actions)
    else:
        reason = "no training video could be held out for validation"
        calibration = Calibration.none(timeline.horizons, wanted.horizon, reason)
    for note in calibration.notes:
        logger.warning("Note: %s", note)
    run.write_calibration(calibration)
