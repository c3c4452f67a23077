"""Files as people save them give the same examples as clean ones, or a message with the line."""

import csv
import io
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minibert
from minibert import MinibertError
from minibert.data.documents import sentences, text_files
from minibert.workflows.tasks.choose import Choose
from minibert.workflows.tasks.qa import QuestionAnswering
from minibert.workflows.tasks.tag import Tag

ROWS = [
    ('"Superb", she said; a real treat', "good"),
    ("The café was cold, again", "bad"),
    ('A 12" pizza for two', "good"),
    ("Not worth the £5 ticket", "bad"),
]
HEADER = ("text", "label")
TSV = "".join(f"{a}\t{b}\n" for a, b in [HEADER, *ROWS])


def delimited(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


CSV = delimited([HEADER, *ROWS])
RECORDS = [dict(zip(HEADER, row)) for row in ROWS]


FORMS = {
    "clean.csv": CSV,
    "glue.tsv": TSV,
    "quoted.tsv": delimited([HEADER, *ROWS], delimiter="\t"),
    "bom.csv": CSV.encode("utf-8-sig"),
    "old-mac.tsv": TSV.replace("\n", "\r"),
    "utf16.txt": TSV.encode("utf-16"),
    "unmarked.tsv": TSV.encode("utf-16-be"),
    "windows.csv": CSV.encode("cp1252"),
    "semicolons.csv": delimited([HEADER, *ROWS], delimiter=";"),
    "sep.csv": "sep=|\n" + delimited([HEADER, *ROWS], delimiter="|"),
    "case.CSV": CSV.replace("text,label", " TEXT , Label "),
    "spaces.csv": CSV.replace(",good", " , good ").replace(",bad", " ,bad"),
    "blanks.csv": "\n" + CSV.replace("\r\n", "\n,\n\n"),
    "title.csv": "Reviews for May\nExported on Monday,\n\n" + CSV,
    "headless.csv": delimited(ROWS),
    "headless.tsv": "".join(f"{b}\t{a}\n" for a, b in ROWS),
    "other-names.csv": CSV.replace("text,label", "review,mood"),
    "long-names.csv": CSV.replace("text,label", "What did you think?,Sentiment"),
    "columns.json": json.dumps({"texts": [a for a, _ in ROWS], "labels": [b for _, b in ROWS]}),
    "more-columns.csv": delimited([("id", "label", "", "text"), *((7, b, "", a) for a, b in ROWS)]),
    "list.json": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"data": RECORDS}),
    "lines.jsonl": "\n".join(map(json.dumps, RECORDS)) + "\n\n",
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_alike(read, name):
    assert [(e.text, e.label) for e in read(name, FORMS[name])] == ROWS


def test_excel(read):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["Survey"], [], HEADER, ["fine by me", 1.0], [42, 0]]:
        book.active.append(row)
    book.save(file)
    examples = read("a.xlsx", file.getvalue())
    assert [(e.text, e.label) for e in examples] == [("fine by me", "1"), ("42", "0")]


def test_gb18030(read):
    (example,) = read("a.csv", "text,label\n房间很干净，服务也好,好\n".encode("gb18030"))
    assert (example.text, example.label) == ("房间很干净，服务也好", "好")


def test_quotes_in_a_tsv_swallow_no_rows(read):
    examples = read("a.tsv", 'text\tlabel\n"it opens\t1\nmiddle\t0\nit closes"\t1\n')
    assert [e.text for e in examples] == ['"it opens', "middle", 'it closes"']


@given(
    st.lists(st.text('ab ,;"\n', min_size=1).map(lambda t: f"a{t}b"), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_what_a_spreadsheet_writes_reads_back(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    path.write_bytes(delimited([HEADER, *((t, 1) for t in texts)], delimiter=delimiter).encode())
    assert [e.text for e in minibert.read_data("classify", path)] == texts


def test_columns_by_name_and_number(read):
    (example,) = read("a.csv", "a,b,c\nx,y,z\n", columns={"text": "C", "pair": 1, "label": "b"})
    assert (example.text, example.pair, example.label) == ("z", "x", "y")


def test_decimal_commas(read):
    examples = read("a.csv", "text;score\na;4,750\nb;0,5\n", "regress")
    assert [e.label for e in examples] == [4.75, 0.5]


@pytest.mark.parametrize(
    ("name", "content", "task", "said"),
    [
        ("a.csv", "", "classify", "is empty"),
        ("a.csv", "text,label\n", "classify", "no rows"),
        ("a.csv", "text,label\na,1\nb,\n", "classify", "line 3 has no label"),
        ("a.csv", "text,label\na,1\nb, c,0\n", "classify", "line 3 has 3 cells"),
        ("a.csv", 'text,label\na,1\n"b,0\nc,1\n', "classify", "line 3 has a stray or unclosed"),
        ("a.csv", "text,x,y2\na,p,q\nb,q,p\n", "classify", "--label-column"),
        ("a.csv", "text,label,label\na,1,2\n", "classify", "2 columns called"),
        ("a.csv", "text,label\né é,1\nb,é".encode()[:-1], "classify", "line 3 is damaged"),
        ("a.csv", b"\x1f\x8b...", "classify", "gzip"),
        ("a.xlsx", "text,label", "classify", "not a whole Excel"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text"\n', "classify", "line 2 is not valid JSON"),
        ("a.tsv", "text\tscore\na\t1,234\nb\t2\n", "regress", "line 2.*two ways"),
        ("a.tsv", "text\tscore\na\t1\nb\tnan\n", "regress", "line 3.*no number"),
        ("a.jsonl", '{"text": "a", "label": NaN}', "classify", "line 1 has no label"),
        ("a.conll", "a O\nb O\nc\n", "tag", "line 3 has 1 column"),
        ("a.json", '{"data": [{"paragraphs": [{"qas": [{}]}]}]}', "qa", "lacks the key"),
    ],
)
def test_trouble_names_the_file_the_line_and_the_cause(read, name, content, task, said):
    with pytest.raises(MinibertError, match=f"{name}.*{said}"):
        read(name, content, task)


def test_the_limit_on_a_line(read, monkeypatch):
    monkeypatch.setattr("minibert.data.text_files.LONGEST_LINE", 20)
    with pytest.raises(MinibertError, match="line 2 has over 20 characters"):
        read("a.tsv", TSV)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "tokens\ttags\n# Oslo\tO B-LOC\n#fog\tO\n"),
        ("a.csv", "tokens,tags\n\"['#', 'Oslo']\",['O' 'B-LOC']\n['#fog'],['O']\n"),
        ("a.conll", "#\tO\nOslo\tB-LOC\n\t\n#fog\tO\n"),
        ("a.txt", "-DOCSTART- -X- -X- O\n\n# SYM O O\nOslo NNP B-NP B-LOC\n\n#fog NN B-NP O"),
        ("a.iob2", "# text = x\n1\t#\tO\t-\n2\tOslo\tB-LOC\t-\n\n# id = 2\n1\t#fog\tO\t-\n"),
        (
            "a.jsonl",
            '{"tokens": ["#", "Oslo"], "tags": ["O", "B-LOC"]}\n'
            '{"tokens": ["#fog"], "tags": ["O"]}',
        ),
    ],
)
def test_tagged_sentences(read, name, content):
    found = [(e.words, e.label) for e in Tag(["B-LOC"]).check(read(name, content, "tag"))]
    assert found == [(["#", "Oslo"], ["O", "B-LOC"]), (["#fog"], ["O"])]


def test_conllu_skips_ranges_and_empty_nodes(read):
    rows = [("1-2", "I'm", "_"), ("1", "I", "PRON"), ("2", "'m", "AUX"), ("2.1", "x", "X")]
    content = "".join(f"{i}\t{word}\t_\t{tag}" + "\t_" * 6 + "\n" for i, word, tag in rows)
    (example,) = read("a.conllu", content, "tag")
    assert (example.words, example.label) == (["I", "'m"], ["PRON", "AUX"])


def test_conll_to_predict_on_and_a_hash_that_is_a_word(read):
    for name, content in ("a.conll", "#\nOslo\n"), ("a.txt", "# O\nOslo B-LOC\n"):
        assert [e.words for e in read(name, content, "tag", labelled=False)] == [["#", "Oslo"]]
    assert read("a.conll", "# SYM\n1 NUM\n", "tag")[0].label == ["SYM", "NUM"]


def test_an_unknown_header_is_not_taken_for_a_text_to_predict(read):
    content = "id,feedback\n1,It was very good\n2,It was very dull\n"
    with pytest.raises(MinibertError, match=r"line 1.*is a header"):
        read("a.csv", content, labelled=False)
    assert len(read("a.csv", content, labelled=False, columns={"text": "feedback"})) == 2


def test_labels_of_choices_are_read_one_way_for_the_whole_file(read):
    content = "question,choice1,choice2,choice3,label\na,1,2,3,2\n"
    with pytest.raises(MinibertError, match="index or its text"):
        Choose().check(read("a.csv", content, "choose"))
    assert [e.label for e in Choose().check(read("a.csv", content + "b,1,2,3,3", "choose"))] == [
        1,
        2,
    ]
    content = '{"question": "Sky", "options": {"A": "red", "B": "blue"}, "answer": "B"}'
    (example,) = Choose().check(read("a.jsonl", content, "choose"))
    assert example.choices[example.label] == "blue"


def test_where_a_tables_answer_is(read):
    content = "question,context,answer,answer_start\n?,1950 5 5,5,\n?,1950 5 5,5,7\n?,1950,,\n"
    examples = QuestionAnswering().check(read("a.csv", content, "qa"))
    assert [e.label for e in examples] == [[("5", 5)], [("5", 7)], []]


def test_swag(read):
    header = ",video-id,startphrase,sent1,sent2,ending0,ending1,label\n"
    (example,) = read("a.csv", header + "0,v,It rains. He,It rains.,He,runs.,melts.,0\n", "choose")
    assert (example.text, example.choices) == ("It rains.", ["He runs.", "He melts."])


@pytest.mark.parametrize(
    ("content", "documents"),
    [
        ("one a\none b\n\n\ntwo a\n", [["one a", "one b"], ["two a"]]),
        (
            "It rained. The river\nrose all night. We\nleft.\n",
            [["It rained.", "The river rose all night.", "We left."]],
        ),
        ("下雨了。河水涨了。\n\n我们走了。", [["下雨了。", "河水涨了。"], ["我们走了。"]]),
        (" = A = \n\n x . y .\n\n = B = \n\n z .", [["= A =", "x .", "y ."], ["= B =", "z ."]]),
    ],
)
def test_documents(tmp_path, content, documents):
    (tmp_path / "a.txt").write_bytes(content.encode())
    found = {}
    for number, sentence in sentences(text_files([tmp_path])):
        found.setdefault(number, []).append(sentence)
    assert list(found.values()) == documents
