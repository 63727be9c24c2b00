"""CSV, TSV, JSON Lines and lists that name images, clean and as people save them."""

import itertools
import json

import pytest
import smalti
import smalti.mosaic
from support.datasets import column, number_of, numbers, put

NAMES = ["b/one.png", "a, b; c.png", "c.PNG"]
ROWS = [[NAMES[2], "7", "007"], [NAMES[0], "", 'say "hi"'], [NAMES[1], "9", "two\nlines"]]
EXPECTED = [(2, 7, "007"), (0, None, 'say "hi"'), (1, 9, "two\nlines")]


@pytest.fixture
def opened(tmp_path):
    def open_text(name, text, **options):
        (put(tmp_path, NAMES) / name).write_bytes(text.encode())
        return smalti.open_dataset(tmp_path / name, **options)

    return open_text


def line(cells, separator):
    def quoted(cell):
        return '"' + cell.replace('"', '""') + '"' if set(cell) & {separator, '"', "\n"} else cell

    return separator.join(map(quoted, cells))


def values(dataset, names=("path", "age", "note")):
    return [(number_of(row[names[0]]), row[names[1]], row[names[2]]) for row in dataset.rows()]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("heading", ["path", "Picture of it"])
def test_as_a_spreadsheet_saves_it(opened, separator, heading):
    titles = [[], [["My photos"]], [["My photos", "", ""], ["", "", ""]], [["A"], ["B"], [""]]]
    for title, ending, mark, spare in itertools.product(
        titles, ["\n", "\r\n"], ["", "\ufeff"], [0, 2]
    ):
        rows = [*title, [heading, "age", "note"], ROWS[0], ["", "", ""], [" "], *ROWS[1:], [""] * 3]
        text = mark + ending.join(
            line(row + [""] * spare * (len(row) > 1), separator) for row in rows
        )
        assert values(opened("list.csv", text), (heading, "age", "note")) == EXPECTED, text


def test_other_forms_give_the_same_rows(opened):
    text = "\n".join(line(row, ",") for row in ROWS)
    assert values(opened("a.csv", text), ("path", "column_2", "column_3")) == EXPECTED
    assert values(opened("a.csv", "sep=,\npath, age, note\n" + text)) == EXPECTED
    objects = [{"path": NAMES[n], "age": age, "note": note} for n, age, note in EXPECTED]
    assert (
        values(opened("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, objects)))) == EXPECTED
    )
    for name, text in [
        ("a.txt", "\r\n".join(["b\\one.png ", "", f'"{NAMES[1]}"', "./c.PNG"])),
        ("a.txt", "\n".join(["Path", *NAMES, ""])),
        ("a.csv", "\n".join(["My photos", "path", NAMES[0], f'"{NAMES[1]}"', NAMES[2]])),
    ]:
        assert [number_of(image) for image in column(opened(name, text), "path")] == [0, 1, 2], text


def test_decimal_commas_and_spaces_after_separators(opened):
    text = "path; score; count; name\nc.PNG; 0,5; 1,000; a b\nc.PNG; -2; 2,500; c"
    assert [
        [*row.values()] for row in opened("a.csv", text).rows(columns=["score", "count", "name"])
    ] == [
        [0.5, "1,000", "a b"],
        [-2, "2,500", "c"],
    ]


@pytest.mark.parametrize("header", ["", "photo_of_it,n\n"])
def test_a_first_row_that_names_no_image_is_not_lost(opened, header):
    dataset = opened("a.csv", header + "raw.cr2,1\nc.PNG,2\n")
    assert column(dataset, list(dataset.columns)[1]) == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "path,n\nc.PNG,1\nc.PNG,1,2\nc.PNG,3",
            "expected 2 cells in each row, but this has 3: c.PNG,1,2",
        ),
        ("Photos, March\nsource,n\nc.PNG,1", 'both "Photos" and "source" could begin the header'),
        ("path,n,n\nc.PNG,1,2", "two columns have one name"),
        ("p\0a\0t\0h\0", "expected UTF-8"),
        ("\n,,\n", "it is empty"),
    ],
)
def test_what_is_ambiguous_is_refused(opened, text, message):
    with pytest.raises(smalti.InvalidInputError, match=message):
        opened("a.csv", text)


def test_paths_stay_within_the_folders_named(tmp_path):
    photos = put(tmp_path / "photos", NAMES)
    (tmp_path / "lists").mkdir()
    (table := tmp_path / "lists/a.txt").write_text(str(photos / NAMES[2]))
    assert column(smalti.open_dataset(table), "path") == [str(photos / NAMES[2])]
    with pytest.raises(smalti.InvalidInputError, match=r"not inside .* image_root"):
        smalti.mosaic.TileLibrary(table)
    assert number_of(column(smalti.open_dataset(table, image_root=photos), "path")[0]) == 2


def test_several_tables_and_where_a_row_lies(tmp_path):
    put(tmp_path, ["0/a.png", "1/a.png", "1/unnamed.png"])
    (tmp_path / "0/list.csv").write_text("image\na.png\n")
    (tmp_path / "1/list.csv").write_text("image\na.png\nlost.png\n")
    dataset = smalti.open_dataset(tmp_path, format="csv")
    assert dataset.left_out == [(".png", "named by no row", 1)]
    assert numbers(dataset.shard(0, 2)) == [0, 1]
    with pytest.raises(smalti.InvalidInputError, match=r'1/list.csv, row 1.*no file "lost.png"'):
        numbers(dataset)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", b"PK\3\4", "but got a .xlsx file"),
        ("a.json", b"[]", "but got a .json file"),
        ("a", b"text", "a file of another kind"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1", 'begin "version https'),
        ("a.parquet", b"PAR1" + bytes(99), "it is cut off"),
    ],
)
def test_other_kinds_of_file_are_told_so(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(smalti.Error, match=message):
        smalti.open_dataset(tmp_path / name)
