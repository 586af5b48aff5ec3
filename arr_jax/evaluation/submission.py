"""The zip file that EK100's action anticipation challenge takes."""

import itertools
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from arr_jax.errors import UserError
from arr_jax.evaluation.metrics import marginalise
from arr_jax.evaluation.predictions import Predictions
from arr_jax.files import has_members, replacing, require_writable
from arr_jax.vocabulary import Vocabulary

_VERBS, _NOUNS, _ACTIONS_LISTED = 97, 300, 100


def require_possible(vocabulary: Vocabulary, path: Path) -> None:
    """Refuses, before any work, a submission that could not be written after it."""
    if not vocabulary.verb_ids:
        raise UserError("--output writes an EK100 submission, and this dataset is not EK100.")
    require_writable(path, {".zip": _is_submission})


def _is_submission(path: Path) -> bool:
    if not has_members(path, ["test.json"]):
        return False
    with zipfile.ZipFile(path) as file, file.open("test.json") as document:
        return b'"challenge": "action_anticipation"' in document.read(100)


def write(path: Path, predictions: Predictions, supervision: Mapping[str, int]) -> None:
    """Writes a submission. `supervision` holds the levels `sls_pt`, `sls_tl` and `sls_td`."""
    vocabulary, scores = predictions.vocabulary, predictions.scores()
    verbs = marginalise(scores, np.array(vocabulary.verb_ids), _VERBS)
    nouns = marginalise(scores, np.array(vocabulary.noun_ids), _NOUNS)
    names = [f"{v},{n}" for v, n in zip(vocabulary.verb_ids, vocabulary.noun_ids, strict=True)]
    # A model of part of the data may know too few actions. Others then fill the list, at zero.
    others = (name for noun in range(_NOUNS) if (name := f"0,{noun}") not in names)
    filling = dict.fromkeys(itertools.islice(others, max(_ACTIONS_LISTED - len(names), 0)), 0.0)

    def entry(row: int) -> dict[str, dict]:
        best = np.argsort(-scores[row], kind="stable")[:_ACTIONS_LISTED].tolist()
        return {
            "verb": dict(enumerate(verbs[row].tolist())),
            "noun": dict(enumerate(nouns[row].tolist())),
            "action": {names[action]: float(scores[row, action]) for action in best} | filling,
        }

    results = {target.id: entry(row) for row, target in enumerate(predictions.targets)}
    document = {"version": "0.2", "challenge": "action_anticipation", **supervision}
    with replacing(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("test.json", json.dumps(document | {"results": results}), compresslevel=1)
