"""Scores a trained model, and the baselines that it has to beat."""

from arr_jax.evaluation.metrics import METRICS, Metrics
from arr_jax.evaluation.predictions import Predictions
from arr_jax.evaluation.results import Results
