"""Files as pandas, R, Excel and online forms write them: read rightly, or refused by the cause."""

import json

import pytest

from minibert import MinibertError
from minibert.data.documents import sentences, text_files
from minibert.data.text_files import TextFile
from minibert.workflows.tasks.choose import Choose
from minibert.workflows.tasks.classify import Classify
from tests.data.test_formats import pairs, workbook

TEXTS = ["The ferry left early", "A calm and quick trip", "No seats on the deck", "Tea was free"]
MOODS = ["bad", "good", "bad", "good"]
ROWS = [*zip(TEXTS, MOODS)]
TAGGED = [(["Ida", "rows"], ["B-PER", "O"]), (["Ask", "Ida", "now"], ["O", "B-PER", "O"])]


def lines(form, labels=MOODS):
    rows = enumerate(zip(TEXTS, labels))
    return "".join(form.format(i=i, n=i + 1, x=x, y=y) + "\n" for i, (x, y) in rows)


FORMS = {
    "index.csv": lines("{i},{x},{y}"),
    "numbered.csv": "0,1\n" + lines("{x},{y}"),
    "both.csv": ",0,1\n" + lines("{i},{x},{y}"),
    "markdown.txt": "| text | label |\n|:--|---:|\n" + lines("| {x} | {y} |"),
    "r.tsv": '"text"\t"label"\n' + lines('"{n}"\t"{x}"\t"{y}"'),
    "r.txt": '"text" "label"\n' + lines('"{n}" "{x}" "{y}"'),
    "unnamed-notes.csv": "text,label,\n" + lines("{x},{y},seen"),
    "columns.json": json.dumps({"text": dict(enumerate(TEXTS)), "label": dict(enumerate(MOODS))}),
    "index.json": json.dumps({i: {"text": x, "label": y} for i, (x, y) in enumerate(ROWS)}),
    "split.json": json.dumps({"columns": ["text", "label"], "index": [0, 1, 2, 3], "data": ROWS}),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_alike(read, name):
    assert pairs(read(name, FORMS[name])) == ROWS
    if name != "markdown.txt":  # without labels, a .txt has a text a line
        assert [example.text for example in read(name, FORMS[name], labelled=False)] == TEXTS


@pytest.mark.parametrize("content", ["0\n" + lines("{x}"), lines("{y}, {x}"), lines("{n}, {x}")])
def test_texts_without_labels(read, content):
    assert [example.text for example in read("a.csv", content, labelled=False)] == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "task", "said"),
    [
        ("a.csv", "text;price\na;1.250\nb;7\n", "regress", "two ways.*1250.*1.2500"),
        ("a.tsv", "text\tprice\na\t12.000\nb\t7\n", "regress", "two ways"),
        ("a.csv", "Item,2024\n" + lines("{x},{n}"), "regress", "is a header"),
        ("a.csv", "text,label\na,1\nb,#N/A\n", "classify", "line 3.*error, #N/A"),
        ("a.csv", "label,text,\nbad,Wet, and late\n", "classify", "line 2 has 3 cells"),
        ("a.csv", "Sentence,Said,Label\n" + lines("{n},{x},{y}"), "classify", "--text-column"),
        ("a.csv", "text,tag1,tag2\na,x,\nb,x,y\n", "classify", "'tag1', 'tag2'.*--label-column"),
        ("a.csv", "text,food,price\na,1,0 pt\nb,0,1 pt\n", "classify", "'0 pt' for the label"),
        ("a.csv", "text,food,price\na,1,0\nb,0,\nc,1,1\n", "classify", "line 3 has no label"),
        ("a.csv", "kind,cost\nhut,5\nhut,6\nhut,7\n", "regress", "among 'kind'; give"),
        ("a.json", json.dumps(ROWS), "classify", 'orient="records"'),
        ("a.json", '{"0": {"0": "a"}, "1": {"0": "b"}}', "classify", 'orient="records"'),
        ("a.conll", "May data\n\nIda B-PER\nrows O\n", "tag", "line 1 looks like a title"),
        ("a.conll", "May data\n\nIda NOUN\nrows VERB\n", "tag", "line 1 looks like a title"),
        ("a.csv", "question,context,answer,answer_start\n?,a,NA,NA\n", "qa", "'NA' for answer_s"),
    ],
)
def test_refusals(read, name, content, task, said):
    with pytest.raises(MinibertError, match=f"{name}.*{said}"):
        read(name, content, task)


@pytest.mark.parametrize(("header", "said"), [("text\n", "put quotes"), ("", r"\.txt")])
def test_commas_in_texts_without_quotes(read, header, said):
    content = "Well, it was very late\nSadly, it was full too\n"
    with pytest.raises(MinibertError, match=said):
        read("a.csv", header + content, labelled=False)
    assert [e.text for e in read("a.txt", content, labelled=False)] == content.splitlines()


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("text;y\na;1.2500\nb;7\n", [1.25, 7]),
        ("text;y\na;1.250\nb;0.500\n", [1.25, 0.5]),
        ("text,y\na,1.250\nb,3.400\n", [1.25, 3.4]),
        ("text,y\na,1.125\nb,3\n", [1.125, 3]),
        ("Old oak,1999\nNew elm,2004\n", [1999, 2004]),
        ("about,cost\n" + "a small hut,5\n" * 3, [5, 5, 5]),
    ],
)
def test_numbers_that_leave_no_doubt(read, content, labels):
    assert [example.label for example in read("a.csv", content, "regress")] == labels


def test_a_form_has_questions_for_names(read):
    question = "How was your trip with us?"
    content = f"Timestamp,{question},Mood\n" + lines("2024-05-0{n} 09:00,{x},{y}")
    for column in question, 2:
        assert pairs(read("a.csv", content, columns={"text": column})) == ROWS
    content = f"{question},Mood\n" + lines("{x},{y}")
    with pytest.raises(MinibertError, match="is a header"):
        read("a.csv", content)
    assert pairs(read("a.csv", content, columns={"text": question})) == ROWS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "word,tag\nIda,B-PER\nrows,O\n\nAsk,O\nIda,B-PER\nnow,O\n"),
        ("a.conll", "Ida B-PER\nrows O\n\nAsk O\nIda B-PER\nnow O\n"),
    ],
)
def test_two_carriage_returns_end_one_line(read, name, content):
    assert pairs(read(name, content.replace("\n", "\r\r\n"), "tag")) == TAGGED


def test_two_carriage_returns_in_a_corpus(tmp_path):
    (path := tmp_path / "a.txt").write_bytes(b"a\r\r\nb\r\r\n\r\r\nc\r\rd")
    assert list(sentences(text_files([path]))) == [(1, "a"), (1, "b"), (2, "c"), (3, "d")]
    assert TextFile(path).text() == "a\nb\n\nc\n\nd"


def test_tags_without_a_header(read):
    rows = [f"{n},{w},{t}\n" for n, sentence in enumerate(TAGGED) for w, t in zip(*sentence)]
    assert pairs(read("a.csv", "".join(rows), "tag", columns={"text": 2})) == TAGGED
    assert len(read("a.conll", "Oslo place\n\nIt O\nrains O\n", "tag")) == 2


@pytest.mark.parametrize("delimiter", ",\t")
def test_spans_count_a_cells_leading_spaces(read, delimiter):
    content = f'text{delimiter}label\n  Ask Ida now{delimiter}"[[6, 9, ""PER""]]"\n'
    assert pairs(read("a.csv", content, "tag")) == TAGGED[1:]


@pytest.mark.parametrize(
    ("header", "cells", "column"),
    [
        ("labels", ["\"('x',)\"", "\"('x', 'y')\"", "()"], None),
        ("labels", ["{'x'}", "\"{'x', 'y'}\"", "set()"], None),
        ("labels", ["x", '"c(""x"", ""y"")"', "character(0)"], None),
        ("x,y", ["1,", "1,1", ","], "x,y"),
        ("label1,label2", ["x,", "y,x", ","], "label1,label2"),
    ],
)
def test_several_labels(read, header, cells, column):
    content = f"text,{header}\n" + lines("{x},{y}", cells)
    examples = read("a.csv", content, columns={"label": column} if column else None)
    checked = Classify.for_examples(examples).check(examples)
    assert [example.label for example in checked] == [["x"], ["x", "y"], []]


def test_a_tick_that_first_comes_late(read):
    content = "text,v,w,z\n" + "a,1,,\nb,,1,\n" * 110 + "c,,,1\n"
    assert read("a.csv", content)[-1].label == ["z"]


@pytest.mark.parametrize(
    ("cells", "labels"), [(["(0, 5)", "(5, 9)"], ("(0, 5)", "(5, 9)")), (["(0, 5)", "(5,)"], "05")]
)
def test_two_numbers_in_brackets_are_a_class_unless_others_are_tuples(read, cells, labels):
    examples = read("a.csv", "text,label\n" + lines('{x},"{y}"', cells))
    assert Classify.for_examples(examples).labels == tuple(labels)


@pytest.mark.parametrize(
    ("header", "cells", "said"),
    [
        ("label", ["EU", "NA"], "NA as a class"),
        ("label", ["x|y", "x|z", "y|z", "x"], "'x|y' as one label"),
        ("label,label2", ["x,y", "y,"], "ignoring 'label2'"),
    ],
)
def test_doubtful_classes_get_a_warning(read, capsys, header, cells, said):
    task = Classify.for_examples(read("a.csv", f"text,{header}\n" + lines("{x},{y}", cells)))
    assert said in capsys.readouterr().err and len(task.labels) == len(cells)


def test_excels_escape_for_a_carriage_return(read):
    book = workbook(May=[["text", "label"], ["wet_x000D_\nid_x0041_", "bad"]])
    assert pairs(read("a.xlsx", book)) == [("wet\r\nid_x0041_", "bad")]


@pytest.mark.parametrize(
    "cells",
    [
        "noon,3.0",
        "\"{'text': ['noon'], 'answer_start': [3]}\",",
        "\"{'text': array(['noon'], dtype=object), 'answer_start': array([3])}\",",
    ],
)
def test_answers_as_pandas_writes_them(read, cells):
    content = f"question,context,answers,answer_start\nWhen?,At noon,{cells}\n"
    assert read("a.csv", content, "qa")[0].label == [("noon", 3)]


def test_a_choice_in_another_letter_case(read):
    content = "question,choice1,choice2,answer\nSky,red,blue,Blue\nWho,us,US,US\n"
    assert [e.label for e in Choose().check(read("a.csv", content, "choose"))] == [1, 1]
