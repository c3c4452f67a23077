"""What each format means, where two readings are possible, and the limits on what unpacks."""

import gzip
import io
import itertools
import json
import sys
import zipfile

import openpyxl
import pytest

import minibert
from minibert import MinibertError
from minibert.workflows.tasks.choose import Choose
from minibert.workflows.tasks.tag import Tag

GREEK = ["Το ψωμί ήταν ζεστό και το προσωπικό ευγενικό", "Η σούπα ήρθε αργά και ήταν κρύα"]
JAPANESE = ["パンは温かくて店員も親切でした", "スープが来るのが遅くて冷めていました"]
TWO = "text,label\nwarm bread,good\ncold soup,bad\n"


def pairs(examples):
    return [(example.words or example.text, example.label) for example in examples]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def rewritten(book, old, new):
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(book)) as a,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as b,
    ):
        for name in a.namelist():
            b.writestr(name, a.read(name).replace(old, new))
    return file.getvalue()


@pytest.mark.parametrize(("encoding", "texts"), [("cp1253", GREEK), ("cp932", JAPANESE)])
def test_a_national_encoding_is_detected_and_shown(read, capsys, encoding, texts):
    content = "text,label\n" + "".join(f"{text},1\n" for text in texts)
    assert [example.text for example in read("a.csv", content.encode(encoding))] == texts
    assert texts[0][:10] in capsys.readouterr().err


def test_an_encoding_is_detected_after_any_amount_of_ascii(read):
    content = f"text,label\n{'a' * 500_000},1\ncafé,0\n"
    assert read("a.csv", content)[1].text == "café"


def test_control_codes_do_not_make_a_file_binary(read):
    assert read("a.csv", "text,label\n\x1b[1mé\x1b[0m,1\n\x1a")[0].text == "\x1b[1mé\x1b[0m"


def test_a_given_encoding_overrules(read, capsys):
    content = "text,label\né é,1\n".encode() + b"\xff,0\n"
    assert read("a.csv", content, encoding="latin-1")[0].text == "Ã© Ã©"
    assert "Warning" not in capsys.readouterr().err
    for encoding, said in [
        ("utf-8", "line 3 is damaged"),
        ("utf-16", "is not utf-16"),
        ("klingon", "no encoding 'klingon'"),
        ("hex", "no encoding 'hex'"),
    ]:
        with pytest.raises(MinibertError, match=said):
            read("a.csv", content, encoding=encoding)


@pytest.mark.parametrize(
    "content",
    [
        "prompt,text,label\nSay it,warm bread,1\n",
        "review,comment,label\nwarm bread,checked twice,1\n",
        "author,opinion,label\nMira Holt,the bread was warm,1\nTom Elm,the soup was cold,0\n",
        "1,Mon 6 April,x,the bread was warm\n0,Tue 7 April,x,the soup was cold\n",
    ],
)
def test_two_columns_that_could_be_the_text(read, content):
    with pytest.raises(MinibertError, match="--text-column"):
        read("a.csv", content)
    assert read("a.csv", content, columns={"text": 2, "label": 1})


@pytest.mark.parametrize(
    ("content", "pair"),
    [
        ("query,text,label\n17,a b c,1\n", None),
        ("text,comment,label\na b c,,1\n", None),
        ("question,sentence,label\na b c,d e f,1\n", "d e f"),
        ("s1,s2,label\na b c,d e f,1\n", "d e f"),
        ("a b c,d e f,1\ng h i,j k l,0\n", "d e f"),
    ],
)
def test_columns_that_leave_no_doubt(read, content, pair):
    example, *_ = read("a.csv", content)
    assert (example.text, example.pair) == ("a b c", pair)


@pytest.mark.parametrize(
    ("name", "content", "label"),
    [
        ("a.txt", "__label__food __label__price\tcheap soup\n__label__x a b\n", None),
        ("a.csv", "text,food,price,view\ncheap soup,TRUE,yes,no\n", None),
        ("a.csv", "id,words_said,food,price\nx,cheap soup,1,1.0\ny,we sat,0,0\n", None),
        ("a.csv", "text,labels\ncheap soup,['food' 'price']\n", None),
        ("a.csv", "text,food,price,quality\ncheap soup,1,1,0\n", "food,Price,4"),
    ],
)
def test_several_labels(read, name, content, label):
    examples = read(name, content, columns={"label": label} if label else None)
    assert pairs(examples)[0] == ("cheap soup", ["food", "price"])


@pytest.mark.parametrize(
    "content",
    [
        "Sentence #,Word,Tag\nS1,Elm,B-x\n,Bay,I-x\nS2,Fog,O\n",
        "id,token,label\n7,Elm,B-x\n7,Bay,I-x\n8,Fog,O\n",
        "doc_id,sent_id,word,tag\n1,1,Elm,B-x\n1,1,Bay,I-x\n2,1,Fog,O\n",
        "id,word,tag\n1,Elm,B-x\n2,Bay,I-x\n,,\n3,Fog,O\n",
        "text,tokens,tags\nElm Bay!,['Elm' 'Bay'],\"[B-x, I-x]\"\nFog!,['Fog'],['O']\n",
        "tokens,tags\n\"[np.str_('Elm'), np.str_('Bay')]\",B-x I-x\nFog,O\n",
    ],
)
def test_tables_of_tags(read, content):
    examples = Tag(["B-x"]).check(read("a.csv", content, "tag"))
    assert pairs(examples) == [(["Elm", "Bay"], ["B-x", "I-x"]), (["Fog"], ["O"])]


@pytest.mark.parametrize(
    "content",
    [
        "id\tword\ttag\n1\ta\t1\n1\tb\t0\n2\tc\t0\n2\td\t2\n",
        "tokens\ttags\n['a','b']\t[1,0]\n['c','d']\t[0,2]\n",
    ],
)
def test_a_tsv_of_tags_that_looks_like_conll(read, content):
    examples = Tag(["1"]).check(read("a.tsv", content, "tag"))
    assert pairs(examples) == [(["a", "b"], ["1", "0"]), (["c", "d"], ["0", "2"])]


def test_a_word_a_row_to_predict_on(read):
    examples = read("a.csv", "sentence_id,word\n1,Elm\n1,Bay\n2,Fog\n", "tag", labelled=False)
    assert [example.words for example in examples] == [["Elm", "Bay"], ["Fog"]]


def test_spans_count_from_the_texts_very_start(read, capsys):
    span = {"start_offset": 2, "end_offset": 7, "label": "PER"}
    rows = [{"text": "  O'Ham's 青石港", "entities": [span, [10, 12, "LOC"]]}]
    (example,) = read("a.json", json.dumps(rows), "tag")
    assert " ".join(example.words) == "O ' Ham ' s 青 石 港"
    assert " ".join(example.label) == "B-PER I-PER I-PER O O B-LOC I-LOC O"
    assert "Warning" not in capsys.readouterr().err
    read("a.jsonl", '{"text": "Elm Bay", "label": [[1, 7, "LOC"]]}', "tag")
    assert "inside a word" in capsys.readouterr().err


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Sky", "choices": {"text": ["red", "blue"], "label": ["1", "2"]}},
        {"question": "Sky", "options": {"1": "red", "2": "blue"}},
        {
            "question": {
                "stem": "Sky",
                "choices": [{"label": "1", "text": "red"}, {"label": "2", "text": "blue"}],
            }
        },
    ],
)
def test_choices_with_keys(read, row):
    (example,) = Choose().check(read("a.jsonl", json.dumps(row | {"answerKey": 2}), "choose"))
    assert (example.text, example.choices, example.label) == ("Sky", ["red", "blue"], 1)


def test_a_number_with_both_separators_is_plain(read):
    examples = read("a.tsv", "text\tscore\na\t1,200.5\nb\t-3,400,000.25\n", "regress")
    assert [example.label for example in examples] == [1200.5, -3400000.25]
    assert read("a.tsv", "text\tscore\na\t1.200,5\n", "regress")[0].label == 1200.5


@pytest.mark.parametrize(
    ("name", "content", "task", "said"),
    [
        ("a.csv", "word,tag\nElm,B-x\nBay,I-x\n", "tag", "where a sentence ends"),
        ("a.csv", "tokens,tags\na b c,[1 ... 2]\n", "tag", "line 2.*cut short"),
        ("a.jsonl", '{"text": "Elm Bay", "label": [[0, 7, "a"], [4, 7, "b"]]}', "tag", "overlap"),
        ("a.jsonl", '{"text": "Elm", "label": [[0, 9, "a"]]}', "tag", "line 1.*no span"),
        ("a.csv", "text,food,price,quality\na b,1,1,0\n", "classify", "--label-column"),
        ("a.csv", "text,p,q,r\n" + "a b,1,0,1\n" * 4 + "c,1,?,0", "classify", "line 6 has '\\?'"),
        ("a.csv.gz", TWO, "classify", "not a whole gzip"),
        ("a.csv.gz", gzip.compress(TWO.encode(), mtime=0)[:-9], "classify", "not a whole gzip"),
        ("a.csv", "text,label\na\0b,1\n", "classify", "line 2 holds a zero byte"),
        ("a.txt", "%PDF-1.7\n", "classify", "pdf, not text"),
    ],
)
def test_refusals(read, name, content, task, said):
    with pytest.raises(MinibertError, match=f"{name}.*{said}"):
        read(name, content, task)


def test_parquet_without_its_extra(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(MinibertError, match=r"extra `parquet`.*pip install pyarrow"):
        read("a.parquet", b"PAR1")


def test_which_sheet(read, capsys):
    notes, table = [["Marked twice."], ["See the next sheet."]], [["text", "label"], ["a b", "x"]]
    assert pairs(read("a.xlsx", workbook(May=table, Notes=notes))) == [("a b", "x")]
    assert "not 'Notes'" in capsys.readouterr().err
    book = workbook(Notes=notes, May=table)
    for labelled in True, False:
        with pytest.raises(MinibertError, match="'Notes', 'May'; name it with --sheet"):
            read("a.xlsx", book, labelled=labelled)
    for sheet in "may", 2:
        assert pairs(read("a.xlsx", book, columns={"sheet": sheet})) == [("a b", "x")]
    with pytest.raises(MinibertError, match="no sheet 'June'"):
        read("a.xlsx", book, columns={"sheet": "June"})


def test_what_unpacks_obeys_the_limit_on_a_line(read):
    long = b"a" * 10_000_001
    book = rewritten(workbook(May=[["text", "label"], ["LONG", "x"]]), b"LONG", long)
    for name, content in [
        ("a.xlsx", book),
        ("a.csv.gz", gzip.compress(b"text,label\n" + long, 1)),
        ("a.json.gz", gzip.compress(b'[{"text": "a", "label": 1}, {"text": "%s"}]' % long, 1)),
    ]:
        with pytest.raises(MinibertError, match=" 2 has over 10,000,000 characters"):
            read(name, content)


def test_the_limit_on_all_that_unpacks(read, monkeypatch):
    monkeypatch.setattr("minibert.data.unpacking.LARGEST_UNPACKED", 100_000)
    small = workbook(May=[["text", "label"], ["LONG", "x"]])
    wide = workbook(May=[["text", "label"], *[{1: "a", 2: "x", 16000: "far"}] * 10])
    for name, content in [
        ("a.csv.gz", gzip.compress(TWO.encode() * 3000)),
        ("a.xlsx", rewritten(small, b"LONG", b"a" * 100_001)),
        ("a.xlsx", wide),
    ]:
        with pytest.raises(MinibertError, match="unpacks to over 100,000 bytes"):
            read(name, content)
    assert read("a.xlsx", small)


def test_a_json_document_may_be_one_long_line(read, monkeypatch):
    for module in "text_files", "tables":
        monkeypatch.setattr(f"minibert.data.{module}.LONGEST_LINE", 50)
    assert len(read("a.json", json.dumps({"data": [{"text": "a", "label": 1}] * 99}))) == 99


def test_a_folder_of_classes_among_other_things(tmp_path, capsys):
    for name in "good/1.txt", "bad/2", "bad/.DS_Store", "bad/3.png", "unsup/4.txt", "urls.txt":
        (tmp_path / "all/train" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "all/train" / name).write_bytes(b"one\r\ntwo\r\n")
    examples = minibert.read_data("classify", tmp_path / "all/train")
    assert pairs(examples) == [("one\ntwo", "bad"), ("one\ntwo", "good")]
    said = capsys.readouterr().err
    assert "'3.png'" in said and "'unsup', 'urls.txt'" in said
    for folder, said in ("all", "holds folders"), ("all/train/good", "no folder of texts"):
        with pytest.raises(MinibertError, match=said):
            list(minibert.read_data("classify", tmp_path / folder))


def test_examples_are_an_iterator_that_objects_to_a_second_pass():
    examples = minibert.read_data("classify", "sample", "dev")
    everything = list(examples)
    with pytest.raises(MinibertError, match=r"read already.*list\("):
        list(examples)
    examples = minibert.read_data("classify", "sample", "dev")
    taken = [next(examples)]
    while part := list(itertools.islice(examples, 6)):
        taken += part
    assert taken == everything and len(taken) == 16
    assert next(examples, None) is None
