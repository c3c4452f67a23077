"""Run a Numba CUDA kernel's own Python, one greenlet for each thread, and watch every access.

Its public face is `minibert_kernels.gpu`. In reading order:

- `launch` and `scheduler` run the threads, which meet at barriers. `steps` stops an endless loop.
- `arrays` and `memory` check each access, and `watcher` and `threads` find the races.
- `device`, `warps` and `atomics` are the `cuda` module in a kernel, and `host` is it outside.
- `numbers`, `constants` and `functions` have Numba's arithmetic, which is not Python's or NumPy's.
- `scope`, `library`, `signatures` and `bytecode` refuse what Numba would not compile.
- `joins`, `expressions`, `facts` and `source` do so for types that differ from path to path.
- `report` and `drawing` show what was found.
"""

from minibert_kernels.backend import Backend


def load() -> Backend:
    from minibert_kernels.emulator.backend import Emulator

    return Emulator()
