"""NVIDIA's compilers, which need no GPU: NVRTC for C++, NVVM through Numba, and ptxas."""

import functools
import hashlib
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from minibert.data.files import write_text
from minibert_kernels import gpu
from tests.kernels.ptx.execute import BUILDS

# What CuPy adds to the options that it is given.
CUPY_OPTIONS = ("--std=c++17", "-ftz=true", "--device-as-default-execution-space")


@functools.cache
def cpp_to_ptx(code, sm=75):
    """Kept on the disk, because each stage of a rehearsal is a process that wants the same ones."""
    from cuda.bindings import nvrtc

    key = repr((code, sm, CUPY_OPTIONS, nvrtc.nvrtcVersion()[1:]))
    file = BUILDS / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.ptx"
    if not file.exists():
        write_text(file, _compiled(nvrtc, code, sm))
    return file.read_text(encoding="utf-8")


def _compiled(nvrtc, code, sm):
    def text(size_of, get):
        buffer = b" " * size_of(program)[1]
        get(program, buffer)
        return buffer.rstrip(b"\0").decode()

    _, program = nvrtc.nvrtcCreateProgram(code.encode(), b"kernel.cu", 0, [], [])
    options = [option.encode() for option in (*CUPY_OPTIONS, f"-arch=compute_{sm}")]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    assert status == 0, text(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
    return text(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)


@functools.cache
def numba_to_ptx(dispatcher, signature, sm=75):
    """Of the very function that a GPU would be given."""
    with compiling_for(sm):
        return gpu._numba_cuda().compile_ptx(dispatcher.py_func, signature, cc=divmod(sm, 10))[0]


def compiling_for(sm=75):
    """A device function asks for the current device."""
    gpu._numba_cuda()
    device = SimpleNamespace(compute_capability=divmod(sm, 10))
    return mock.patch("numba.cuda.dispatcher.get_current_device", lambda: device)


def _tool(name):
    import nvidia

    return next(found for root in nvidia.__path__ for found in Path(root).glob(f"*/bin/{name}*"))


def _assembled(ptx, sm):
    """What ptxas says, and the machine code."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.ptx").write_text(ptx, encoding="utf-8")
        command = [_tool("ptxas"), "-v", f"-arch=sm_{sm}", "a.ptx", "-o", "a.cubin"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr, Path(folder, "a.cubin").read_bytes()


def inner_loops(ptx, sm):
    """For each kernel, every opcode of the shortest loop that has a tensor-core instruction."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.cubin").write_bytes(_assembled(ptx, sm)[1])
        text = subprocess.check_output([_tool("nvdisasm"), "-c", "a.cubin"], cwd=folder, text=True)
    found = {}
    for kernel in text.split("\n.text.")[1:]:
        jumps = re.finditer(r"BRA `\((\S+)\)", kernel)
        loops = (kernel[kernel.index(f"\n{jump[1]}:") : jump.end()] for jump in jumps)
        opcodes = (re.findall(r"\*/\s+(?:@\S+ )?([A-Z0-9]+)", loop) for loop in loops)
        found[kernel.partition(":")[0]] = min((x for x in opcodes if "HMMA" in x), key=len)
    return found


def resources(ptx, sm):
    """Each kernel's registers, spilled bytes and bytes of shared memory, according to ptxas."""
    return {
        part.split("'")[0]: SimpleNamespace(
            registers=int(re.search(r"Used (\d+) registers", part)[1]),
            spills=sum(map(int, re.findall(r"(\d+) bytes spill", part))),
            shared=sum(map(int, re.findall(r"(\d+) bytes smem", part))),
        )
        for part in _assembled(ptx, sm)[0].split("Compiling entry function '")[1:]
    }
