"""The `extract` command."""

import dataclasses
import shutil
from pathlib import Path

from ml_collections import ConfigDict

from arr_jax.commands.setup import Changes, PathLike, begin, config_of, open_run
from arr_jax.config.parsing import with_values
from arr_jax.data import loading
from arr_jax.data.inputs import PixelInput
from arr_jax.data.sources import features, media
from arr_jax.errors import UserError
from arr_jax.files import replacing, write_json
from arr_jax.parallel import hosts
from arr_jax.runs.starting import starting_encoder
from arr_jax.stages.extract import Extractor
from arr_jax.stages.prepare import prepare


def extract(source: ConfigDict | PathLike, output: PathLike, changes: Changes = None) -> None:
    """Writes every video's features, in a form that `data.input=features` reads.

    The encoder is the one that a config starts from, or the one that a workdir's run ended with.
    """
    run = None if isinstance(source, ConfigDict) else open_run(source, changes)
    if run:
        run.require_trained()
    experiment = begin(config_of(run, changes) if run else with_values(source, changes or {}))
    if not isinstance(input := experiment.input, PixelInput):
        raise UserError(
            f"extract encodes videos or frames, but data.input is {input.encoder.kind}."
        )
    data, folder = loading.dataset(experiment.data, input), Path(output).expanduser()
    weights = starting_encoder(experiment.start, input, str(run or ""))
    extractor = Extractor(experiment.extract, input, weights)

    places = {name: folder / f"{data.spellings[name].path}.npy" for name in data.input.videos}
    if len(set(places.values())) < len(places):
        raise UserError("two videos differ only in their extension. Rename one of them.")
    folder.mkdir(parents=True, exist_ok=True)
    theirs = features.find_manifest(folder)
    if not (theirs and theirs.key == extractor.manifest.key) and any(media.files(folder, [".npy"])):
        raise UserError(f"{folder} already holds other features. Choose another --output.")
    cached = extractor.features(prepare(data.input).videos)
    if hosts.is_main():
        write_json(folder / features.MANIFEST, dataclasses.asdict(extractor.manifest))
        for name, place in places.items():
            with replacing(place) as partial:
                shutil.copyfile(cached[name].path, partial)
