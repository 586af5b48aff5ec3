"""A run on disk: its folder, its identity, and where its weights start and come back from."""

from arr_jax.runs.checkpoints import Checkpoints
from arr_jax.runs.recipe import Recipe
from arr_jax.runs.weights import Weights
from arr_jax.runs.workdir import Pretraining, Workdir
