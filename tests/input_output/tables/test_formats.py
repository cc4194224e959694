"""One log, saved in every way that we know of, gives the same counts."""

import bz2
import gzip
import io
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

import grl_ppl as grl
from grl_ppl.io.tables import reading

STATES = ["NA", "no", "007", "0-49", "très usé"]
PROBLEM = grl.Problem.from_dict(
    {"states": STATES, "actions": ["go on", "3"], "discount": 0.9}
).with_unknown_rewards(0, 10, noise=1)
HEADER = ["state", "action", "next_state", "count", "reward"]
ROWS = [
    ["NA", "go on", "no", 2, 1.5],
    ["007", "3", "0-49", 1200, -0.25],
    ["très usé", "3", "NA", 1, 1234.5],
    ["NA", "go on", "no", 1, 3.0],
]
FRAME = pd.DataFrame(ROWS, columns=HEADER)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def saved_by_pandas(frame):
    frame.to_excel(content := io.BytesIO())
    return content.getvalue()


PADDED = CSV.replace(",", " | ")
FORMS = {
    "csv": CSV.encode(),
    "tsv": FRAME.to_csv(index=False, sep="\t").encode(),
    "pipes, padded": CSV.replace(",", "  |  ").encode(),
    "semicolons and decimal commas": EUROPEAN.encode("cp1252"),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=",").encode(),
    "thousands": EUROPEAN.replace("1234,5", "1.234,5").replace("1200", "1 200").encode(),
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "old Mac lines": CSV.replace("\n", "\r").encode(),
    "old Mac lines with gaps": ("\n\nT\n," + CSV.replace("\n", "\n,")).replace("\n", "\r").encode(),
    "a title of two lines": ('Plant, "Two\nlines"\n' + CSV).encode(),
    "psql": (PADDED.replace("\n", "\n-----+-----\n", 1) + "(4 rows)\n\n").encode(),
    "R's exponents": CSV.replace(",3,", ",3e+00,").replace("1200", "1.200e+03").encode(),
    "merged cells": saved_by_pandas(FRAME.set_index(["state", "action"]).sort_index()),
    "decomposed accents": CSV.replace("é", "e\u0301").encode(),
    "blank rows": ("\n" + CSV.replace("\n", "\n\n,,,,\n \t\n")).encode(),
    "title": ("State log, plant 4\nState;Ohio\n\n" + EUROPEAN).encode(),
    "Excel's sep line": ("sep=;\r\n" + EUROPEAN).encode(),
    "headers": CSV.replace(",".join(HEADER), " STATE,Action,Next.State ,Count,reward").encode(),
    "write.csv": FRAME.set_axis(list("1234")).to_csv(quoting=2).encode(),
    "write.table": FRAME.set_axis(list("1234"))
    .to_csv(sep=" ", quoting=2, index_label=False)
    .encode(),
    "write.table, unquoted": FRAME.set_axis(list("1234"))
    .to_csv(sep="\t", index_label=False)
    .encode(),
    "trailing separators": CSV.replace("\n", ",\n").replace("reward,", "reward").encode(),
    "3.0": CSV.replace(",3,", ",3.0,").encode(),
    "gzip": gzip.compress(EUROPEAN.encode("utf-16")),
    "bzip2": bz2.compress(CSV.encode()),
    "parquet": FRAME.to_parquet(),
    "parquet with an index": FRAME.set_index(["state", "action"]).to_parquet(),
    "excel": workbook(Notes=[["state"], ["of the plant"]], Log=[["Title"], [], HEADER, *ROWS, []]),
    "excel with numbers as text": workbook(
        Log=[line.split(";") for line in EUROPEAN.split("\r\n")]
    ),
    "gzipped excel": gzip.compress(workbook(Log=[[None, *row] for row in (HEADER, *ROWS)])),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "log"


def assert_is_the_log(counts):
    table = np.asarray(counts)
    assert (table[0, 0, 1], table[2, 1, 3], table[4, 1, 0], table.sum()) == (3, 1200, 1, 1204)
    assert counts.rewards[1][[0, 5, 9]] == pytest.approx([2, -0.25, 1234.5])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_from_a_file_and_a_pipe(form, path, monkeypatch):
    path.write_bytes(FORMS[form])
    assert_is_the_log(from_file := grl.read_log(path, PROBLEM))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS[form])))
    assert_is_the_log(grl.read_log("-", PROBLEM))
    assert np.asarray(grl.load_problem(grl.Table(path)).counts).sum() == 1204
    path.write_bytes(FORMS["csv"])
    ours, clean = from_file.stamps[0], grl.read_log(path, PROBLEM).stamps[0]
    assert (ours.counts, ours.paid) == (clean.counts, clean.paid)


@pytest.mark.parametrize(
    "frame", [FRAME, FRAME.convert_dtypes(), FRAME.astype("category"), FRAME.reindex(range(6))]
)
def test_frames(frame):
    assert_is_the_log(grl.read_log(frame, PROBLEM))


def test_what_is_left_out_is_said(path):
    path.write_bytes(FORMS["excel"])
    assert "Sheets not read: 'Notes'" in (said := repr(grl.read_log(path, PROBLEM)))
    assert "above the header was not read, from 'Title'" in said


def test_other_names_and_options(path):
    text = EUROPEAN.replace(";".join(HEADER), "s;Akce;s';n;reward").replace("très usé", "špatně")
    path.write_bytes(text.encode("cp1250"))
    problem = grl.Problem.from_dict({"states": [*STATES[:4], "špatně"], "actions": ["go on", 3]})
    columns = {"state": "s", "action": "akce", "next_state": "s'", "count": "n"}
    with pytest.raises(grl.InputError, match=r"row 4, state: .*--encoding"):
        grl.read_log(path, problem, columns=columns)
    assert grl.read_log(grl.Table(path, columns=columns, encoding="cp1250"), problem).total == 1204
    with pytest.raises(grl.InputError, match="no column 'Freq'"):
        grl.read_log(path, problem, columns=columns | {"count": "Freq"})
    with pytest.raises(grl.InputError, match="Our name comes first"):
        grl.read_log(path, problem, columns={"s": "state"})


@pytest.mark.parametrize(
    ("cells", "decimal", "read"),
    [
        (["1,234", "7"], None, "row 2, reward: '1,234' is 1234 with decimal points and 1.234"),
        (["1.234", "7"], None, "is 1.234 with decimal points and 1234"),
        (["1,234", "7"], ",", [1.234, 7]),
        (["1,234", "7"], ".", [1234, 7]),
        (["1,234", "0,5"], None, [1.234, 0.5]),
        (["1,234", "2.5"], None, [1234, 2.5]),
        (["−1,5e2", "50 %"], None, [-150, 0.5]),
        (["TRUE", "FALSE"], None, [1, 0]),
        (["1.5", "2,5"], None, "row 3, reward: 2,5 is not a usable number"),
        (["1.5", "$2"], None, "row 3, reward"),
    ],
)
def test_a_number_is_never_guessed(path, cells, decimal, read):
    path.write_bytes(
        "state;action;next_state;reward\nNA;3;no;{}\nno;3;no;{}".format(*cells).encode()
    )
    table = grl.Table(path, decimal=decimal)
    if isinstance(read, str):
        with pytest.raises(grl.InputError, match=read):
            grl.read_log(table, PROBLEM)
    else:
        assert grl.read_log(table, PROBLEM).rewards[1][[1, 3]] == pytest.approx(read)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("1.5", "1,5").encode(), "row 2: this row has more cells"),
        ("\n".join(sorted(CSV.splitlines())).encode(), "row 1: this looks like data"),
        (CSV.replace("007", "7").encode(), "row 3, state: .*Did you mean '007'"),
        (CSV.replace("next_state", "nxt_state").encode(), "Is it 'nxt_state'"),
        (CSV.replace("no,2", "no\0pe,2").encode(), "not text"),
        (CSV.encode("utf-16-le"), "not text .* --encoding"),
        (FORMS["gzip"][:-20], "cannot be unpacked"),
        (FORMS["excel"][:-50], "cannot be read as a workbook"),
        (FORMS["parquet"][:-5], "cannot be read as Parquet"),
        (workbook(May=[HEADER, *ROWS], June=[HEADER, *ROWS]), "'May', 'June'. Choose one"),
        (workbook(Log=[["Title"], [], HEADER, ["x", *ROWS[0][1:]]]), "row 4, state"),
        (workbook(Log=[HEADER, [*ROWS[0][:4], "#REF!"]]), "row 2, reward: #REF!"),
        (("T\n" + CSV + "NA,3,no,1,1\n" * 200 + "a,,,,,,b").encode(), "in line 207"),
        (b"state," * 20_001, "20,002 columns"),
        (b"," * 2**23, "line 1 is longer"),
        (b"state,next_state" + b",x" * 10_000 + b"\nNA,no" * 10_000, "rows lack over"),
    ],
    ids=range(16),
)
def test_a_message_names_the_cause(path, content, message):
    path.write_bytes(content)
    with pytest.raises(grl.InputError, match=message):
        grl.read_log(path, PROBLEM)


def test_a_thousand_is_not_state_one(path):
    path.write_text("state;next_state\n1.000;2\n")
    with pytest.raises(grl.InputError, match=r"unknown state '1\.000'"):
        grl.read_log(path, grl.Problem.from_dict({"states": 3}))


def test_what_numpy_saves(path):
    np.savetxt(path, [[1, 2, 30]], header="state next_state count")
    counts = grl.load_problem(grl.Table(path)).counts
    assert counts.to_frame().values.tolist() == [["1", "2", 30]]


def test_files_joined_end_to_end_give_no_state_named_state(path):
    path.write_bytes(FORMS["bom"] * 2)
    path.write_bytes(path.read_bytes().replace(b"count", b"note"))
    with pytest.raises(grl.InputError, match="row 6: the header comes again"):
        grl.load_problem(grl.Table(path))


def test_far_cells_that_are_only_formatted_do_not_count(path):
    book = Workbook()
    for row in HEADER, *ROWS:
        book.active.append(row)
    book.active["XFD1000000"].number_format = "0.00"
    book.save(path)
    assert_is_the_log(grl.read_log(path, PROBLEM))


def test_one_of_several_sheets(path):
    path.write_bytes(workbook(May=[HEADER, ROWS[0]], June=[HEADER, *ROWS]))
    assert_is_the_log(grl.read_log(grl.Table(path, sheet="June"), PROBLEM))


def test_a_small_file_that_unpacks_to_too_much_is_refused(path, monkeypatch):
    book = Workbook()
    book.active["A1"], book.active["XFD1000000"] = "state", 1
    book.save(path)
    with pytest.raises(grl.InputError, match="16,384,000,000 cells"):
        grl.read_log(path, PROBLEM)
    monkeypatch.setattr(reading, "MOST_TABLE_BYTES", 2**20)
    monkeypatch.setattr("grl_ppl.io.tables.binary.MOST_TABLE_BYTES", 2**20)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2**21))
    for content in path.read_bytes(), gzip.compress(bytes(2**21)), b"a" * 2**21:
        path.write_bytes(content)
        with pytest.raises(grl.InputError, match="limit of 1 MB"):
            grl.read_log(path, PROBLEM)


NAME = st.text("ab1 0.,;|'\"-=é$<\\/:#", min_size=1, max_size=8).map(str.strip).filter(bool)


@settings(max_examples=150)
@given(st.lists(NAME, min_size=1, max_size=5, unique=True), st.sampled_from(",;\t"), st.data())
def test_whatever_pandas_writes_is_read_back_or_asks_for_the_separator(path, names, mark, data):
    pair = st.tuples(st.sampled_from(names), st.sampled_from(names))
    frame = pd.DataFrame(data.draw(st.lists(pair, max_size=8)), columns=["state", "next_state"])
    frame.to_csv(path, sep=mark, index=False)
    problem = grl.Problem.from_dict({"states": names})
    try:
        counts = grl.read_log(path, problem)
    except grl.InputError as error:
        if "--separator" not in str(error) or not set("".join(names)) & (set(",;|") - {mark}):
            raise
        counts = grl.read_log(grl.Table(path, separator=mark), problem)
    expected = np.zeros((len(names),) * 2)
    for state, next_state in frame.itertuples(index=False):
        expected[names.index(state), names.index(next_state)] += 1
    assert np.array_equal(np.asarray(counts)[:, 0], expected)
