"""The `extract` command."""

from pathlib import Path

from ml_collections import ConfigDict

from arr_jax.commands.setup import Changes, PathLike, begin, config_of, dataset, open_run
from arr_jax.config.parsing import with_values
from arr_jax.data.inputs import PixelInput
from arr_jax.data.sources import feature_folder
from arr_jax.errors import UserError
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
    data, folder = dataset(experiment, run), Path(output).expanduser()
    weights = starting_encoder(experiment.start, input, str(run or ""))
    extractor = Extractor(experiment.extract, input, weights)

    places = {f"{data.spellings[name].path}.npy": name for name in data.input.videos}
    if len(places) < len(data.input.videos):
        raise UserError("two videos differ only in their extension. Rename one of them.")
    manifest = feature_folder.claim(folder, extractor.manifest, input.encoder.width, places)
    videos = prepare(data.input).videos
    cached = extractor.features(videos)
    features = {place: cached[name] for place, name in places.items()}
    delays = {place: videos[name].delay for place, name in places.items()}
    hosts.on_main(lambda: feature_folder.write(manifest, features, delays))
