"""The readers of EK100's, EGTEA's and RULSTM's files."""

import numpy as np
import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.config.parsing import with_values
from arr_jax.data.readers.egtea import read_egtea
from arr_jax.data.readers.epic import read_epic
from arr_jax.data.readers.formats import Options, read_annotations
from arr_jax.data.readers.rulstm import read_rulstm
from arr_jax.example import NO_LABEL
from tests.helpers import write_files

HEADER = "narration_id,video_id,start_timestamp,stop_timestamp,start_frame,verb_class,noun_class\n"
EPIC = {
    "EPIC_100_verb_classes.csv": "id,key\r\n2,wash\r\n10,mix\r\n",
    "EPIC_100_noun_classes.csv": 'id,key,instances\r\n0,tap,"[a, b]"\r\n1,pan,x\r\n',
    "EPIC_100_tail_verbs.csv": "verb\n10\n",
    "EPIC_100_tail_nouns.csv": "noun\n1\n",
    "EPIC_100_unseen_participant_ids_validation.csv": "participant_id\nP18\n",
    "EPIC_100_train.csv": HEADER + "a,P01_01,00:01:00.50,00:01:02.00,9999,2,0\n",
    "EPIC_100_validation.csv": HEADER
    + "b,P18_01,00:00:01.00,00:00:02.00,1,10,0\nc,P01_11,00:00:01.00,00:00:02.00,1,2,1\n",
    "EPIC_100_test_timestamps.csv": HEADER + "d,P01_101,00:00:03.00,00:00:04.00,1\n",
}
EGTEA = {
    "action_idx.txt": "Turn on tap 1\nPut trash,bin 2\n",
    "verb_idx.txt": "Turn on 1\nPut 2\n",
    "noun_idx.txt": "tap 1\nbin 2\ntrash 3\n",
    "train_split1.txt": "P1-R1-Salad-1500-2000-F000001-F000099 2 2 3 2\n",
    "test_split1.txt": "P1-R1-Salad-3000-4250-F000001-F000099 1 1 1\n",
}
RULSTM = {
    "actions.csv": "id,verb,noun,action\n0,10,0,mix tap\n1,2,0,wash tap\n",
    "training.csv": "a,P01_01,45,60,2,0,1\n",
    "validation.csv": "b,P18_01,30.0,60,10,0,0\n",
}


def rows(annotations):
    return {split: [s[:4] for s in found] for split, found in annotations.splits.items()}


def test_epic_rows_are_timed_by_their_timestamps_and_classes_sort_as_text(tmp_path):
    data = read_epic(write_files(tmp_path, EPIC))
    assert data.problems == []
    assert data.vocabulary.actions == ("mix tap", "wash tap", "wash pan")
    assert (data.vocabulary.verb_ids, data.vocabulary.noun_ids) == ((10, 2, 2), (0, 0, 1))
    assert rows(data) == {
        "train": [("P01_01", 60.5, 62, 1)],
        "val": [("P18_01", 1, 2, 0), ("P01_11", 1, 2, 2)],
        "test": [("P01_101", 3, 4, NO_LABEL)],
    }
    assert data.subsets["unseen"]["action"] == {"b"}
    assert data.subsets["tail"] == {"action": {"b", "c"}, "verb": {"b"}, "noun": {"c"}}


def test_egtea_rows_are_timed_by_their_milliseconds_and_take_their_first_noun(tmp_path):
    data = read_egtea(write_files(tmp_path, EGTEA), 1)
    assert data.problems == []
    assert data.vocabulary.actions == ("Turn on tap", "Put trash,bin")
    assert (data.vocabulary.verbs, data.vocabulary.nouns) == (("Turn on", "Put"), ("tap", "trash"))
    assert rows(data) == {
        "train": [("P1-R1-Salad", 1.5, 2, 1)],
        "val": [("P1-R1-Salad", 3, 4.25, 0)],
    }


@pytest.mark.parametrize("delimiter", [",", ";", "\t", ", "])
def test_rulstm_rows_count_30_frames_a_second(tmp_path, delimiter):
    files = {name: "\ufeff" + text.replace(",", delimiter) + "\n" for name, text in RULSTM.items()}
    data = read_rulstm(write_files(tmp_path, files), 1)
    assert data.problems == []
    assert rows(data) == {"train": [("P01_01", 1.5, 2, 1)], "val": [("P18_01", 1, 2, 0)]}


@pytest.mark.parametrize(
    ("read", "files", "name", "bad"),
    [
        (
            read_epic,
            EPIC,
            "EPIC_100_train.csv",
            {
                "e,P01_01,00:00:02.00,00:00:01.00,1,2,0": ":3: it stops at 00:00:01.00, before",
                "f,P01_01,00:00:02.00,00:00:03.00,1,7,0": ":4: the class 7 is not in EPIC_100_verb",
                "g,P01_01,00:00:02.00": ":5: the row has no stop_timestamp",
                "a,P01_01,00:00:02.00,00:00:03.00,1,2,0": ":6: a is also at",
            },
        ),
        (
            lambda folder: read_egtea(folder, 1),
            EGTEA,
            "train_split1.txt",
            {
                "V-9-8-F1-F2 1 1 1": ":2: it stops at 8, before",
                "V-1-2-F1-F2 3 1 1": ":3: the class 3 is not in action_idx.txt",
                "V-1-2 1 1 1": ":4: expected a clip's name",
                "V-1-3-F1-F2 2 1 3": ":5: the action 2 has another verb or noun",
            },
        ),
        (
            lambda folder: read_rulstm(folder, 1),
            RULSTM,
            "training.csv",
            {
                "c,V,9,8,2,0,1": ":2: it stops at 8, before",
                "d,V,1,2,2,0,5": ":3: the class 5 is not in actions.csv",
                "e,V,1,2": ":4: expected exactly the cells",
                "f,V,1,2,2,0,0": ":5: the action 0 has another verb or noun",
                "g,V,1.5,2,2,0,1": ":6: '1.5' is not a whole number",
            },
        ),
    ],
)
def test_every_bad_row_is_reported_with_its_line(tmp_path, read, files, name, bad):
    problems = read(write_files(tmp_path, files | {name: files[name] + "\n".join(bad)})).problems
    assert len(problems) == len(bad)
    for message in bad.values():
        assert any(name + message in problem for problem in problems), (message, problems)


def test_an_empty_file_is_not_an_empty_split(tmp_path):
    (problem,) = read_rulstm(write_files(tmp_path, RULSTM | {"training.csv": ""}), 1).problems
    assert "training.csv is empty" in problem
    with pytest.raises(UserError, match=r"train_split1\.txt is empty"):
        read_egtea(write_files(tmp_path, EGTEA | {"train_split1.txt": "\n"}), 1)


def test_a_folder_of_another_format_or_one_level_up_is_recognised(tmp_path):
    write_files(tmp_path / "inside", RULSTM)
    with pytest.raises(UserError, match=r"set data\.format=rulstm"):
        read_annotations(tmp_path / "inside", "epic", Options())
    with pytest.raises(UserError, match=r"Set data\.annotations=.*inside"):
        read_annotations(tmp_path, "rulstm", Options())
    with pytest.raises(UserError, match=r"Set data\.fold to one of 1"):
        read_egtea(write_files(tmp_path, EGTEA), 2)


@pytest.mark.parametrize(
    ("name", "format", "folder", "classes", "targets"),
    [
        ("ek100", "rulstm", "ek100/rulstm", 3806, [67217, 9668, 13092]),
        ("egtea", "egtea", "egtea/action_annotation", 106, [8299, 2022]),
        ("egtea", "rulstm", "egtea/rulstm", 106, [8299, 2022]),
        ("salads50", "framewise", "50salads", 18, [750, 199]),
    ],
)
def test_check_finds_the_published_counts(shared, name, format, folder, classes, targets):
    changes = {"data.format": format, "data.annotations": shared / "data" / folder}
    found = arr_jax.check(
        with_values(arr_jax.load_config(name), changes | {"data.input": "labels"})
    )
    assert found["classes"] == classes
    assert [split["targets"] for split in found["splits"].values()] == targets


def test_ek100s_official_files_agree_with_rulstms(shared, epic):
    official, copy = read_epic(epic), read_rulstm(shared / "data/ek100/rulstm", 1)
    names, theirs = official.vocabulary.actions, copy.vocabulary.actions
    assert official.problems == []
    assert list(names) == [name for name in theirs if name in set(names)]

    by_id = {s.id: s for s in copy.splits["val"]}
    assert len(official.splits["val"]) == len(by_id)
    for row in official.splits["val"]:
        assert names[row.action] == theirs[by_id[row.id].action]
        assert abs(row.start - by_id[row.id].start) < 1.01 / 30
    for subset, parts in copy.subsets.items():
        assert parts == {part: ids & by_id.keys() for part, ids in official.subsets[subset].items()}


@pytest.mark.parametrize("fold", [1, 2, 3])
def test_egteas_official_files_agree_with_rulstms(shared, fold):
    official = read_egtea(shared / "data/egtea/action_annotation", fold)
    copy = read_rulstm(shared / "data/egtea/rulstm", fold)
    assert official.problems == copy.problems == []
    assert official.folds == copy.folds == (1, 2, 3)
    assert official.vocabulary.verbs == copy.vocabulary.verbs
    assert official.vocabulary.nouns == copy.vocabulary.nouns
    for split in ("train", "val"):
        ours, theirs = (
            sorted(data.splits[split], key=lambda s: (s.video, s.action, s.start))
            for data in (official, copy)
        )
        assert [(s.video, s.action) for s in ours] == [(s.video, s.action) for s in theirs]
        np.testing.assert_allclose(
            [s.start for s in ours], [s.start for s in theirs], atol=1.01 / 30
        )


def test_ek100_reads_without_its_lists_of_subsets(epic):
    whole = read_epic(epic)
    for path in epic.glob("*_tail_*"):
        path.unlink()
    assert read_epic(epic).subsets == {"unseen": whole.subsets["unseen"]}

    (epic / "EPIC_100_unseen_participant_ids_validation.csv").unlink()
    assert (read_epic(epic).splits, read_epic(epic).subsets) == (whole.splits, {})
