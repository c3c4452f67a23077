"""Hub models, from a server of our own: what is cached never changes the answer."""

import hashlib
import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

import minibert
from minibert import MinibertError
from tests.checkpoints.editing import edit
from tests.checkpoints.test_settings import SETTINGS, TEXT, sentence, theirs  # noqa: F401
from tests.helpers import assert_close

NAME, COMMIT = "some/encoder", "c" * 40


@pytest.fixture
def hub(sentence, monkeypatch, tmp_path):  # noqa: F811
    """Serves a sentence model. While `hub.down` is part of a request's path, that request fails."""
    import huggingface_hub

    edit(sentence / SETTINGS, prompts={"q": "find "}, default_prompt_name="q")
    edit(sentence / "special_tokens_map.json", mask_token="[MASK]")
    files = {x.relative_to(sentence).as_posix(): x.read_bytes() for x in sentence.rglob("*.*")}
    hub = SimpleNamespace(
        files=files, requests=[], down=None, vector=minibert.embed(sentence, TEXT)
    )
    hub.snapshot = tmp_path / "hub/models--some--encoder/snapshots" / COMMIT

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.requests.append(path := self.path.partition("?")[0])
            status, body = 200, files.get(path.partition(f"/resolve/{COMMIT}/")[2], b"")
            if NAME not in path or (hub.down and hub.down in path):
                status = 403 if NAME in path else 404
            elif "/tree/" in path:
                tree = [{"type": "file", "path": x, "size": len(files[x]), "oid": x} for x in files]
                body = json.dumps(tree).encode()
            elif path.startswith("/api/"):
                siblings = [{"rfilename": name} for name in files]
                body = json.dumps({"id": NAME, "sha": COMMIT, "siblings": siblings}).encode()
            self.send_response(status)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", address)
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("MINIBERT_OFFLINE")
        yield hub
        server.shutdown()


def cache(hub, without=(), listed=False):
    """As another library leaves it. Only some note the repository's list of files."""
    for name in hub.files.keys() - {*without}:
        (hub.snapshot / name).parent.mkdir(parents=True, exist_ok=True)
        (hub.snapshot / name).write_bytes(hub.files[name])
    (hub.snapshot.parents[1] / "refs").mkdir()
    (hub.snapshot.parents[1] / "refs/main").write_bytes(COMMIT.encode())
    if listed:
        edit(hub.snapshot.parents[1] / f"minibert/{COMMIT}.json", files=[*hub.files])


def assert_right(hub, model=NAME):
    assert_close(minibert.embed(model, TEXT), hub.vector, 0)


def test_a_second_load_asks_nothing_and_a_tokenizer_needs_no_weights(hub):
    minibert.load_tokenizer(NAME)
    assert hub.requests and not any("safetensors" in path for path in hub.requests)
    assert_right(hub)
    hub.requests.clear()
    assert_right(hub)
    assert not hub.requests


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("lost", ["modules.json", "2_Dense/model.safetensors"])
def test_a_partial_cache_is_completed_or_refused(hub, lost, listed, monkeypatch):
    cache(hub, [lost], listed)
    hub.down = "/"
    with pytest.raises(MinibertError, match=r"may lack.*once online"):
        minibert.load(NAME)
    hub.down = None
    assert_right(hub)
    monkeypatch.setenv("MINIBERT_OFFLINE", "1")
    assert_right(hub)


@pytest.mark.parametrize("listed", [False, True])
def test_what_the_first_release_cached_opens_offline_with_a_warning(hub, listed, capsys):
    cache(hub, [SETTINGS], listed)
    hub.down = "/"
    minibert.load(NAME)
    assert f"may lack '{SETTINGS}'" in capsys.readouterr().err
    hub.down = None
    assert_right(hub)


def test_a_cache_that_cannot_be_vouched_for_can_be_given_as_a_folder(hub, monkeypatch):
    cache(hub)
    monkeypatch.setenv("MINIBERT_OFFLINE", "1")
    with pytest.raises(MinibertError, match=r"MINIBERT_OFFLINE.*give that folder") as refusal:
        minibert.load(NAME)
    assert_right(hub, re.match("(.*) may lack", str(refusal.value))[1])
    assert not hub.requests


def test_a_download_that_breaks_off_is_not_taken_for_the_model(hub):
    hub.down = "2_Dense/model"
    for _ in range(2):
        with pytest.raises(MinibertError, match=r"could not be (fetched|asked)"):
            minibert.load(NAME)
    hub.down = None
    assert_right(hub)


def test_an_unknown_name(hub):
    with pytest.raises(MinibertError, match=r"404.*check the name"):
        minibert.load("some/other")


def test_download_copies_every_module(hub, tmp_path, monkeypatch, capsys):
    cache(hub, ["modules.json"])
    copy = minibert.download(NAME, output=tmp_path / "stick") / "models/some--encoder"
    shutil.rmtree(tmp_path / "hub")
    monkeypatch.setenv("MINIBERT_DATA", str(tmp_path / "stick"))
    hub.requests.clear()
    assert_right(hub)
    assert not hub.requests

    (copy / SETTINGS).unlink()  # which 0.1.0 did not copy
    hub.down = "/"
    minibert.load(NAME)
    assert f"may lack '{SETTINGS}'" in capsys.readouterr().err
    hub.down = None
    minibert.download(NAME)
    assert_right(hub, copy)
