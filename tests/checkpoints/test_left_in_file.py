"""In a narrow precision, a command leaves the matrices in their file, and answers the same."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import minibert
from minibert.checkpoints.folders import as_model
from minibert.views import buffers_of
from tests.helpers import assert_close, python, small_relative, tuned

TEXTS = ["a ferry in the fog " * 9, "the end"]


def both_ways(work, folder, precision="int8"):
    with minibert.use("cpu", precision=precision):
        return work(folder, TEXTS), work(minibert.load(folder), TEXTS)


@pytest.mark.parametrize("precision", ["int8", "mixed"])
@pytest.mark.parametrize("architecture", ["bert", "roberta", "albert", "gpt", "modernbert", "elmo"])
def test_the_vectors_are_those_of_a_loaded_model(architecture, precision, tmp_path):
    minibert.save(small_relative(architecture), tmp_path)
    assert_close(*both_ways(minibert.embed, tmp_path, precision), 0)


def test_a_head_that_is_stored_scaled_is_scaled_back(model, tmp_path):
    minibert.save(tuned("regress", model).model, tmp_path)
    in_file, loaded = both_ways(minibert.predict, tmp_path)
    assert in_file == loaded


def test_a_file_in_which_some_matrices_are_float16(model, tmp_path):
    minibert.save(model, tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    halved = {name: x.astype(np.float16) for name, x in tensors.items() if ".key." in name}
    save_file(tensors | halved, tmp_path / "model.safetensors")
    assert_close(*both_ways(minibert.embed, tmp_path), 0)


def test_every_view_of_the_weights_is_right(folder, model):
    with minibert.use("cpu", precision="int8"):
        in_file = as_model(folder)
    assert not isinstance(buffers_of(in_file.parameters.flat).values, np.ndarray)
    assert_close(in_file.parameters.flat.value, model.parameters.flat.value, 0)


def test_a_teacher_may_stay_in_its_file_while_a_student_learns(model, tmp_path):
    minibert.save(tuned("classify", model).model, tmp_path)
    settings = minibert.Settings(steps=2, batch_size=4)
    with minibert.use("cpu", precision="mixed"):
        students = [
            minibert.distill(
                teacher,
                "sample",
                size=minibert.Config(hidden_size=8, layers=1, heads=2),
                settings=settings,
            ).model
            for teacher in (tmp_path, minibert.load(tmp_path))
        ]
    assert_close(*(student.parameters.flat.value for student in students), 0)


@pytest.mark.peers
def test_base_in_int8_never_holds_its_float32_weights():
    code = """
import minibert, pathlib
def peak(): return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
with minibert.use("cpu", precision="int8"):
    minibert.embed("tiny", "so that nothing is left to compile")
    before = peak()
    minibert.embed("base", [" ".join(map(str, range(at, at + 300))) for at in (0, 1000, 2000)])
print(1024 * (peak() - before))
"""
    assert int(python("-c", code).stdout) < 150e6  # the 8-bit weights take 85e6 of it
