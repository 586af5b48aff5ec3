"""Breakfast, 1 s ahead, on the I3D features that are shared with its frame-wise labels.

    arr --config=breakfast --all-folds

Up to five cameras show each take, so every automatic split keeps a person's videos together.
The paper has no figure for it, and this config has not been run on those features.
"""

from ml_collections import ConfigDict

import arr_jax

INSTRUCTIONS = """To get Breakfast, download the data that https://github.com/yabufarha/ms-tcn
links to. Move its breakfast folder, with features/, groundTruth/, splits/ and mapping.txt, to
data/breakfast. If it lies elsewhere, set data.annotations."""


def get_config() -> ConfigDict:
    config = arr_jax.default_config()
    config.data.update(format="framewise", annotations="data/breakfast", instructions=INSTRUCTIONS)
    config.data.update(input="features", fps=15.0, background="SIL")
    config.data.group_pattern = r"P\d+"  # As in P03_cam01_P03_cereals.
    return config
