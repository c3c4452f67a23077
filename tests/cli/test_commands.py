import json

import pytest

import minibert
from minibert.cli import main
from tests.helpers import SAMPLES


@pytest.fixture
def run(capsys, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, *texts, status=0):
        with pytest.raises(SystemExit) as stop:
            main(
                [str(folder) if word == "M" else word for word in command.split()]
                + [*map(str, texts)]
            )
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        run.said = err
        return err if status == 2 else json.loads(out) if "--json" in command else out

    return run


def test_from_text_to_predictions(run, tmp_path):
    assert run("vocab sample --size 200 --output v.txt --json") == {"size": 200}
    scores = run(
        "pretrain sample --size tiny --vocab v.txt --steps 2 --whole-word --output p --json"
    )
    assert {"mlm_loss", "unigram_loss", "next_sentence_accuracy"} <= scores.keys()
    masks = run("fill-mask --model p --top-k 2 --json", "a [MASK] [MASK]")
    assert [[set(guess) for guess in mask] for mask in masks] == [
        [{"token", "probability"}] * 2
    ] * 2
    scores = run("finetune classify --model p --train sample --dev sample --output c --json")
    assert run("evaluate --model c --data sample --json") == scores
    assert "majority_baseline" in run("evaluate --model c --data sample")
    (guess,) = run("predict --model c --json", "good")
    assert sum(guess["probabilities"].values()) == pytest.approx(1)
    assert len(run("predict --model c --json --file", SAMPLES / "classify-dev.tsv")) == 16
    assert run("predict --model c --file", SAMPLES / "classify-dev.tsv").startswith(
        "text,label,pre"
    )
    assert run("embed --model c --layers 1-2 --output e.npy --json a b c") == {"shape": [3, 256]}


@pytest.mark.parametrize(
    ("task", "flags", "key"),
    [
        ("regress", "--pair b", "score"),
        ("tag", "", "entities"),
        ("qa", "--context b", "answer"),
        ("choose", "--choice b --choice c", "choice"),
    ],
)
def test_the_other_tasks(run, task, flags, key):
    run(f"finetune {task} --model M --train sample --steps 1 --output o")
    assert key in run(f"predict --model o a {flags} --json")[0]
    assert run(f"predict --model o a {flags}").strip()
    assert len(run("predict --model o --file", *SAMPLES.glob(f"{task}-dev*")).splitlines()) > 6


def test_search_with_an_index_and_a_retriever_of_our_own(run, tmp_path):
    scores = run(
        "finetune retrieve --model M --train sample --dev sample --lora 2 --output r --json"
    )
    assert {"ndcg_at_10", "recall_at_100", "mrr", "bm25_ndcg_at_10"} <= scores.keys()
    assert run("evaluate --model r --data sample --json") == scores
    (tmp_path / "a.txt").write_bytes(b"The ferry left.\nSnow \x1b[2J fell.\nHot soup.\n")
    command = "search --model r --file a.txt --index kept --top-k 2"
    first, second = run(f"{command} --json", "Hot soup.")
    assert first == {"text": "Hot soup.", "score": pytest.approx(1), "row": 2} != second
    assert "Snow \\x1b[2J fell." in run(command, "Snow fell.") and "Backend: numpy" in run.said
    (tmp_path / "a.txt").write_bytes(b"Cold soup.\n")
    assert "The file has changed" in run(command, "Snow fell.", status=2)


def test_explain_with_a_picture_or_a_page(run, tmp_path):
    run("finetune classify --model M --train sample --freeze 1 --class-weights balanced --output c")
    for name in "why.png", "why.html":
        found = run(f"explain --model c --output {name} --json", "Cold soup.")
        assert found.keys() == {"tokens", "scores", "label", "change", "error"}
        assert (tmp_path / name).stat().st_size > 500
    assert "The scores add up to" in run("explain --model c --method occlusion", "Cold soup.")
    assert "already exists" in run("explain --model c --output why.png a", status=2)


def test_tokenize_keeps_a_line_for_each_line(run, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"a\n\nb\n")
    first, blank, _ = run("tokenize --model M --file a.txt --json")
    assert (first["tokens"], first["offsets"][1]) == (["[CLS]", "a", "[SEP]"], [0, 1])
    assert len(blank["ids"]) == 2


@pytest.mark.slow
def test_checks_and_info(run):
    assert all(check["passed"] and check["error"] < 1e-6 for check in run("gradcheck --json"))
    assert run("info --json")["backends"]["cpu"]["available"]


@pytest.mark.slow
def test_the_demo_runs_again_beside_its_last_output(run, tmp_path):
    (tmp_path / "minibert-demo").mkdir()
    scores = run("demo --steps 20 --json")
    assert scores.keys() == {"unigram_loss", "mlm_loss", "accuracy_pretrained", "accuracy_scratch"}
    assert (tmp_path / "minibert-demo-2/demo.png").exists()
    assert run("fill-mask --model minibert-demo-2 --json [MASK]")


@pytest.mark.parametrize(
    ("command", "texts", "said"),
    [
        ("fill-mask --model M", ["no mask"], "has no [MASK]"),
        ("fill-mask --model M", [" "], "is empty"),
        ("fill-mask --model M", ["[MASK] " * 200], "too long"),
        ("fill-mask --model no/such/folder [MASK]", [], "no model folder"),
        ("fill-mask --model M --backend tpu [MASK]", [], "no backend"),
        ("predict --model M a", [], "not been fine-tuned"),
        ("embed --model M --output e.npy", [""], "is empty"),
        ("embed --model M --output e.npy --layers 7 a", [], "--layers"),
        ("embed --model M --output e.npy --layers 1,9-12 a", [], "--layers has 9-12"),
        ("embed --model M --output e.npy --layers 0,2-1 a", [], "--layers takes"),
        ("tokenize --model M", [], "TEXT or --file"),
        ("finetune sing --train sample --output o", [], "no task"),
        ("finetune tag --train sample --model M --output M", [], "already holds a model"),
        ("finetune tag --train sample --model M --output o --max-length 999", [], "at most 96"),
        ("finetune tag --output o --train", ["\x1b[2J.txt"], "\\x1b[2J.txt does not exist"),
        ("pretrain sample --output o --size huge", [], "no size"),
        ("pretrain sample --output o --size tiny --model M", [], "give it alone"),
    ],
)
def test_a_mistake_gets_one_sentence(run, command, texts, said):
    last = run(command, *texts, status=2).splitlines()[-1]
    assert last.startswith("Error: ") and said in last


def test_the_relatives_commands(run, tmp_path, monkeypatch):
    monkeypatch.setattr("minibert.plots.save", lambda *_: None)
    flags = "--steps 1 --batch-size 2 --max-length 24 --backend numpy"
    scores = run(f"pretrain sample --task tag --architecture gpt --output g {flags} --json")
    assert scores["lm_loss"] > 0
    assert run("generate --model g --tokens 2 --json", "The \x1b")["text"].startswith("The \x1b")
    assert run("generate --model g --tokens 2", "The\n\x1b").startswith("The\n\\x1b")
    assert "left-to-right" in run("generate --model M", "The", status=2)

    several = f"multitask classify tag --train sample --model M --output m {flags}"
    assert "once for each task" in run(several, status=2)
    scores = run(f"{several} --train sample --dev sample --dev sample --json")
    assert scores["tag"] == run("evaluate --model m/tag --data sample --backend numpy --json")
    scores = run(f"distill --teacher m/tag --train sample --dev sample --output d {flags} --json")
    assert scores["parameters"] < scores["teacher_parameters"] and "f1" in scores


def test_the_version(run):
    assert run("--version") == f"minibert {minibert.__version__}\n"


def test_no_flag_is_dropped_without_a_word(run, tmp_path):
    run("embed --model M --backend numpy --output e.npy --layers 1 --layers 2 --text-column x a")
    assert "--layers was given 2 times" in run.said and "Ignoring --text-column" in run.said


def test_every_command_that_reads_files_takes_an_encoding(run, tmp_path, no_figures):
    """No detector could know that these bytes are KOI8-U, in which they spell "є"."""
    rows = "".join(f"warm soup {n},{n % 2},{n % 3 // 2}\n" for n in range(6))
    (tmp_path / "a.csv").write_bytes(f"text,є,x\n{rows}".encode("koi8-u"))
    (tmp_path / "a.txt").write_bytes(("є soup.\n\n" * 40).encode("koi8-u"))
    once, given = "--steps 1 --backend numpy", "--encoding koi8-u"
    for command in [
        f"finetune classify --model M --train a.csv --output c {once}",
        f"distill --teacher c --train a.csv --output d {once}",
        f"multitask classify tag --train a.csv --train sample --model M --output m {once}",
        f"pretrain a.txt --model M --output p --no-next-sentence {once}",
        f"pretrain a.csv --task classify --model M --output q --no-next-sentence {once}",
        "evaluate --model c --data a.csv --backend numpy",
        "predict --model c --file a.csv --output b.csv --backend numpy",
        "embed --model M --file a.txt --output e.npy --backend numpy",
        "tokenize --model M --file a.txt",
        "vocab a.txt --size 30 --output v.txt",
    ]:
        run(f"{command} {given}")
        assert "not UTF-8" not in run.said, command
    assert "probability_є" in (tmp_path / "b.csv").read_text(encoding="utf-8")
    assert "є" in (tmp_path / "v.txt").read_text(encoding="utf-8")
    (guess,) = run("predict --model c --backend numpy --json soup")
    shown = run("predict --model c --backend numpy soup")
    assert shown.startswith(guess["labels"][0] if guess["labels"] else "(no label)")
