import openpyxl
import pandas as pd
import pytest

import designlab as dl

CLEAN = "dose,température,label\n0.5,-20,café\n1.25,30,b\n1200,45.5,c\n"
EXPECTED = {"dose": [0.5, 1.25, 1200], "température": [-20, 30, 45.5], "label": ["café", "b", "c"]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return dl.read_table(path, **options)

    return read


SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces alone": CLEAN.replace(",", "  "),
    "decimal commas": EUROPEAN,
    "grouped digits": EUROPEAN.replace("1200", "1.200,0"),
    "grouped by spaces": EUROPEAN.replace("1200", "1\u202f200"),
    "quoted decimal commas": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Trial 7\n\n" + CLEAN,
    "title with commas": "Trial 7, spring;;\n;;\n" + EUROPEAN,
    "export details": "Exported:,2024-01-05\nBy:,lab\n\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "group names above": "inputs,,notes\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n   \n\n"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "leading empty column": "," + CLEAN.replace("\n", "\n,"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "exponents": CLEAN.replace("1200", "1.2E+03"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_each_saved_form_gives_the_clean_table(read, form):
    assert read(SAVED_FORMS[form]).to_dict("list") == EXPECTED


def test_the_index_is_the_line_in_the_file(read):
    assert read('Title\n\na,b\n1,"two\nlines"\n\n3,x\n').index.tolist() == [4, 7]


@pytest.mark.parametrize("rows", ["0,1,x\n1,2,y\n", "p,q,x\nr,s,y\n"])
def test_a_missing_first_name_loses_no_row(read, rows):
    table = read(",a,b\n" + rows)
    assert (list(table), len(table)) == (["Unnamed: 0", "a", "b"], 2)


def test_narrow_tables(read):
    assert read("x\n0,5\n12\n-2,25\n").to_dict("list") == {"x": [0.5, 12, -2.25]}
    assert read("Exported,today\nBy,lab\n\na,b\n1,x\n").to_dict("list") == {"a": [1], "b": ["x"]}


def test_only_an_empty_cell_is_missing(read):
    table = read("id,score,site\n1,,NA\n2,3,None\n")
    assert table["score"].isna().tolist() == [True, False]
    assert table["site"].tolist() == ["NA", "None"]


def test_labels_keep_their_digits(read):
    table = read("lot,tag,serial\n1.10,007,12345678901234567891\n1.1,12,2\n", text=["LOT"])
    assert table.iloc[0].tolist() == ["1.10", "007", "12345678901234567891"]


@pytest.mark.parametrize(("decimal", "first"), [(",", 1.25), (".", 1250)])
def test_three_digits_after_a_comma_need_the_decimal_mark(read, decimal, first):
    content = "a;b\n1,250;1\n2,500;2\n"
    with pytest.raises(dl.DesignError, match=r"row 2 .*'a'.*ambiguous.*--decimal"):
        dl.Candidates.from_table(read(content), "a")
    assert read(content, decimal=decimal)["a"].iloc[0] == first


def test_other_columns_settle_the_decimal_mark(read):
    assert read("a;b\n1,250;0,5\n2,500;2\n")["a"].tolist() == [1.25, 2.5]


def test_one_decimal_comma_among_points_is_not_read_as_thousands(read):
    with pytest.raises(dl.DesignError, match=r"row 3 .*'1,250'"):
        dl.Candidates.from_table(read("a;b\n0.5;1\n1,250;2\n2.75;3\n"), "a")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        ("1,2\n3,4\n", {}, "add a header"),
        ("a,a\n1,2\n", {}, "both named 'a'"),
        ("a,b\n1,2\n1,5,2\n3,4\n", {}, "line 3 has 3 cells"),
        ("a,b,c\n1,2,3\n1,3\n3,4,5\n", {}, "line 3 has 2 cells"),
        ('a,b\n1,"x\n2,y\n', {}, "quote on line 2"),
        ("a;b\n1.250;0,5\n2.500;2\n", {}, r"row 2, column 'a': 1\.250 is ambiguous"),
        ("a;b\n139.750;1\n81.000;2\n", {}, r"139\.750 is ambiguous"),
        ("a,b\n0.5,1\n", {"decimal": ","}, r"row 2, column 'a'"),
        (CLEAN.encode("cp1252"), {}, "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), {}, "--encoding"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", {}, "password"),
        (CLEAN, {"encoding": "no such"}, "unknown encoding"),
    ],
)
def test_an_unusable_file_is_refused_with_the_cause(read, content, options, cause):
    with pytest.raises(dl.DesignError, match=cause):
        read(content, **options)


def test_a_named_encoding(read):
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").to_dict("list") == EXPECTED


def test_missing_and_broken_files(tmp_path):
    (tmp_path / "text.xlsx").write_text(CLEAN)
    for name, cause in [("absent.csv", "No such file"), ("text.xlsx", "not a readable xlsx")]:
        with pytest.raises(dl.DesignError, match=cause):
            dl.read_table(tmp_path / name)


def test_a_workbook_with_a_title_and_several_sheets(tmp_path):
    path = tmp_path / "table.XLSX"
    workbook = openpyxl.Workbook()
    for row in [["Trial 7"], [], list(EXPECTED), *pd.DataFrame(EXPECTED).to_numpy().tolist()]:
        workbook.active.append(row)
    notes = workbook.create_sheet("Notes")
    notes.append(["remember the blanks"])
    workbook.save(path)
    assert dl.read_table(path).to_dict("list") == EXPECTED
    notes.append([17])
    workbook.save(path)
    with pytest.raises(dl.DesignError, match="Sheet, Notes"):
        dl.read_table(path)
    table = dl.read_table(path, sheet="sheet", decimal=",")
    assert (table.to_dict("list"), table.index[0]) == (EXPECTED, 4)


def test_numbers_remember_how_they_were_written(read):
    table = read("version,well,phone,x\n1.1,12E3,+4412345,1.0\n1.10,,+15,2.5\n1.2,1E2,+7,3.0\n")
    assert table["version"].tolist() == [1.1, 1.1, 1.2]
    labels = dl.as_written(table.iloc[[2, 1, 1, 0]], table.columns).fillna("")
    assert labels.to_dict("list") == {
        "version": ["1.2", "1.10", "1.10", "1.1"],
        "well": ["1E2", "", "", "12E3"],
        "phone": ["+7", "+15", "+15", "+4412345"],
        "x": [3, 2.5, 2.5, 1],
    }
    changed = table.assign(version=table["version"] * 2)
    assert dl.as_written(changed, ["version"]).equals(changed)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('x,note,y\n1,ok,2\n2,"5 inch,3\n3,ok,4\n4,6",5\n5,ok,6\n', 3),
        ('x,y,note\n1,2,same\n2,3,"\n3,4,"\n4,5,new\n', 3),
        ('x;y;note\n1;2,5;"about\n2;3;ok\n3;4;"a; b"\n', 2),
        ('name,site\nAl,"north\nBo,south\nCy,east"\nDi,west\n', 2),
        ('x\n1\n"2\n3\n4"\n5\n', 3),
        ('x,y,note\n1,2,"late\n3,NA,late"\n5,6,ok\n', 2),
        ('x,note\n1,"a\n' + "2,b\n" * 40_000, 2),
    ],
    ids=["inches", "ditto", "before a quoted cell", "no numbers", "one column", "NA", "long"],
)
def test_stray_quotes_swallow_no_rows(read, content, line):
    with pytest.raises(dl.DesignError, match=rf"quote on line {line} |line {line}: .* quote"):
        read(content)


@pytest.mark.parametrize(
    "note", ["cloudy,\nthen clear, dry, warm", 'a\n\n5"" pipe', "1\n2\n3", "read\n3.1, 3.2, 3.3"]
)
def test_a_note_may_have_several_lines(read, note):
    table = read(f'x,y,note\n1,2,"{note}" \n3,4,5" pipe\n')
    assert table["note"].tolist() == [note.replace('""', '"'), '5" pipe']


def test_spaces_separate_columns_but_not_words(read):
    expected = {"A": [-1, 1], "B": [0.5, 120]}
    assert read("A B\n\u22121 0.5\n1 120.0\n").to_dict("list") == expected
    assert read("  A     B \n -1   0,5\n\n  1   120\n").to_dict("list") == expected
    assert read("A B\n1 120\n2 5\n3 7\n")["B"].tolist() == [120, 5, 7]
    assert read("Lot name\nbatch 1\nbatch 2\n").shape == (2, 1)
    assert read("Lot\nbatch no 1\nbatch no 2\n").shape == (2, 1)
    assert read("Dose mg\n1 200\n2 400\n")["Dose mg"].tolist() == [1200, 2400]


def test_a_stated_separator_holds(read):
    assert read("sep=;\na, mg;b\n1,5;x\n").to_dict("list") == {"a, mg": [1.5], "b": ["x"]}
    assert read('"sep=:"\na:b\n1:2\n').index.tolist() == [3]


def test_names_and_addresses_may_have_several_lines(read):
    assert read('name,address\nAl,"1 High St\nLeeds, UK"\nBo,York\n').shape == (2, 2)
    assert list(read('"Dose\n(mg)"\n1\n2\n')) == ["Dose\n(mg)"]
    assert read('"Dose\n(mg)","Yield\n(g)"\n1,2\n').shape == (1, 2)


@pytest.mark.parametrize("content", ["site x\nnorth 1\nsouth 2\n", '"a" "x"\n"1" 5 2\n"2" 6 3\n'])
def test_spaces_that_may_be_part_of_a_label_are_named(read, content):
    with pytest.raises(dl.DesignError, match=r"the only column is .* put commas or tabs"):
        dl.Candidates.from_table(read(content), "x")


def test_a_row_of_totals_is_pointed_out(tmp_path):
    path = tmp_path / "items.csv"
    path.write_text("name,dose\na,1.5\nb,2\nTotal,3.5\n")
    with pytest.warns(dl.DesignWarning, match="row 4 seems to hold totals"):
        assert len(dl.read_table(path)) == 3
    path.write_text("name,dose\npartial,1.5\nnone,2\ntotal,3\n")
    assert len(dl.read_table(path)) == 3
