"""The paper's method beside the plus recipe on GTEA's videos, with each frozen encoder.

python -m benchmarks.gtea GTEA    # The folder in the frame-wise layout.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import arr_jax
from arr_jax.cli import terminal
from arr_jax.config.parsing import flatten, with_values

ENCODER_KEYS = ("model.encoder.", "data.crop_size")
RECIPE_KEYS = (
    "model.tied_",
    "model.decoder.",
    "loss.",
    "evaluation.prior",
    "data.num_",
    "data.history",
)


def part(config: str, keys: tuple[str, ...]) -> dict[str, object]:
    return {k: v for k, v in flatten(arr_jax.load_config(config)).items() if k.startswith(keys)}


def main() -> None:
    base = with_values(arr_jax.load_config("gtea_frozen"), {"data.annotations": sys.argv[1]})
    encoders = {"CLIP": {}, "V-JEPA 2": part("ek100_plus_vjepa2", ENCODER_KEYS)}
    recipes = {"paper": {}, "plus": part("ek100_plus", RECIPE_KEYS)}
    for name, encoder in encoders.items():
        with tempfile.TemporaryDirectory() as scratch:
            features = {"data.input": "features", "data.media": Path(scratch, "features")}
            arr_jax.extract(with_values(base, encoder), features["data.media"])
            for title, recipe in recipes.items():
                config = with_values(base, features | recipe)
                overall = arr_jax.train_folds(config, Path(scratch, title))
                print(f"\n{name}, {title}: {terminal.of_folds(overall, scratch)}")
                plain = [
                    x.get("unadjusted", x)["action"]["top1"] for x in overall["folds"].values()
                ]
                print(f"Top-1 with no adjustment: {statistics.mean(plain):.1f}", flush=True)


if __name__ == "__main__":
    main()
