import pytest

from arr_jax import UserError
from arr_jax.data.readers.table import read_table
from arr_jax.data.segments import UNSPLIT
from arr_jax.vocabulary import Vocabulary

HEADER = "video,start,stop,action\n"
CLEAN = HEADER + 'a,1.5,62.25,"râpe, fine"\nb,0,3601,NA\n'


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "t.csv", "background")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" fine", "\xa0 fine\u200b"),
        CLEAN.replace("â", "a\u0302"),
        "My kitchen, 2 videos\n\n" + CLEAN + ",,,\n\n",
        "sep=;\nvideo;start;stop;action\na;1,5;62,25;râpe, fine\nb;0;3601;NA",
        "video\tstart\tstop\taction\na\t1.5\t62.25\trâpe, fine\nb\t0\t3601\tNA\n",
        ' Action , note, STOP,Start,Video,\n "râpe, fine" ,"x\ny",62.25, 1.5,a,\nNA,,3601,0,b,\n',
        HEADER + 'a,00:01.50,1:02.25,"râpe, fine"\nb,0:00:00,01:00:01,NA\n',
        HEADER + 'a,1.500,6.225E1,"râpe, fine"\n' + HEADER + "b,0,60:01,NA\n",
    ],
)
def test_tables_as_people_save_them_read_alike(read, text):
    table = read(text)
    assert table.problems == []
    assert table.vocabulary == Vocabulary(("NA", "râpe, fine"))
    assert [s[:4] for s in table.splits[UNSPLIT]] == [("a", 1.5, 62.25, 1), ("b", 0, 3601, 0)]


def test_verbs_nouns_splits_and_background(read):
    table = read(
        "video,start,stop,action,verb,noun,split\n"
        "a,0,1,wash cup,wash,cup,train\na,1,2,Background,,,Train\nb,0,1,cut egg,cut,egg,VAL\n"
    )
    assert table.vocabulary == Vocabulary(("cut egg", "wash cup"), ("cut", "wash"), ("egg", "cup"))
    actions = {split: [s.action for s in rows] for split, rows in table.splits.items()}
    assert actions == {"train": [1, table.vocabulary.unknown], "val": [0]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,5,4,cut,cut,train", "stops at 4, before it starts at 5"),
        ("a,-1,4,cut,cut,train", "'-1' is not a time"),
        ("a,nan,4,cut,cut,train", "'nan' is not a time"),
        ("a,0,1:75,cut,cut,train", "'1:75' is not a time"),
        ("a,0,00:00:01:12,cut,cut,train", "is not a time"),
        ('a,0,"1,234",cut,cut,train', "could be a fraction or 1234 seconds"),
        ("a,0,1,5,cut,cut,train", "more cells than the header"),
        ("a,0,,cut,cut,train", "has no stop"),
        ("a,0,1,cut,,train", "has no verb"),
        ("a,0,1,cut,slice,train", "has the verb 'slice' here, but 'cut' at"),
        ("a,0,1,Cut,cut,train", "'Cut' is also written 'cut'"),
        ("a,0,1,cut,cut,tset", "must be train, val or test"),
        ("a,0,1,cut,cut,", "must be train, val or test"),
    ],
)
def test_a_bad_row_is_reported_with_its_line(read, row, message):
    (problem,) = read(f"video,start,stop,action,verb,split\na,0,1,cut,cut,train\n\n{row}").problems
    assert "t.csv:4: " in problem
    assert message in problem


def test_rows_that_a_sort_put_above_the_header_are_not_taken_for_a_title(read):
    table = read("Kitchen,2 videos\na,0,1,cut\n" + HEADER + "z,0,1,mix\n")
    assert [s.video for s in table.splits[UNSPLIT]] == ["a", "z"]


def test_a_point_is_not_guessed_at_among_decimal_commas(read):
    table = read("video;start;stop;action\na;0,5;1,234;x\na;2;1.234;x\n")
    assert table.splits[UNSPLIT][0].stop == 1.234
    assert "t.csv:3: the time 1.234 could be" in table.problems[0]


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("", "utf-8", "no column named video"),
        ("video,start,end,action\n", "utf-8", "no column named stop"),
        (HEADER, "utf-8", "no rows"),
        ("video,start,stop,action,Start\n", "utf-8", "two columns are named start"),
        (HEADER + 'a,0,1,"cut\nb,0,1,mix\n', "utf-8", "t.csv:2: check this row's double quotes"),
        (CLEAN, "cp1252", "Save it as UTF-8"),
        (CLEAN, "utf-16", "Save it as UTF-8"),
    ],
)
def test_an_unusable_table_is_refused(read, text, encoding, message):
    with pytest.raises(UserError, match=message):
        read(text, encoding)


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (("Training", "Validation", "TEST"), {"train": "a", "val": "b", "test": "c"}),
        (("train", "test", "test"), {"train": "a", "val": "bc"}),
    ],
)
def test_a_split_column_may_say_validation_and_test(read, names, splits):
    rows = [f"{video},0,1,cut,{name}" for video, name in zip("abc", names, strict=True)]

    table = read("\n".join(["video,start,stop,action,split", *rows]))

    assert {k: "".join(s.video for s in x) for k, x in table.splits.items()} == splits
