"""The pretend GPU's settings, and its record of what it has been asked to do."""

import weakref
from dataclasses import dataclass, field

import numpy as np

# A launch is taken to move each of its arrays once. These are the exceptions, by argument.
READ_AND_WRITTEN = {
    "adamw": (0, 1, 2, 3),
    "add_bias": (0,),
    "add_sums": (0, 1),
    "bias_gelu_backward": (0,),
    "layer_norm": (1,),
}
# Of these, it moves only a part: so many bytes, given all the arguments.
IN_PART = {
    "gather": (1, lambda y, table, *_: min(y.nbytes, table.nbytes)),
    "scatter_add": (0, lambda table, dy, ids, order, starts, n: 8 * (len(starts) - 1) * int(n)),
    "narrow_weights": (1, lambda copies, *_: 4 * copies.size),
    "add_partials": (
        0,
        lambda flat, partials, places, vectors, layers, size: 8 * int(layers * vectors[:, 2].sum()),
    ),
    "attention_dq": (0, lambda dqkv, *_: dqkv.nbytes // 3),
    "attention_dkv": (0, lambda dqkv, *_: 2 * dqkv.nbytes // 3),
}


def bytes_moved(name, args):
    sizes = [x.nbytes if isinstance(x, np.ndarray) else 0 for x in args]
    if name in IN_PART:
        sizes[IN_PART[name][0]] = IN_PART[name][1](*args)
    return sum(sizes) + sum(sizes[i] for i in READ_AND_WRITTEN.get(name, ()))


@dataclass
class Device:
    sm: int = 80
    executes: bool = True  # if not, kernels are only noted: no compiler is needed, and no time
    launches: list = field(default_factory=list)  # each one's name, and the bytes that it moves
    uploads: list = field(default_factory=list)  # each one's bytes
    waits: list = field(default_factory=list)
    held: int = 0  # bytes
    peak: int = 0

    def note(self, name, args):
        self.launches.append((name, bytes_moved(name, args)))

    def allocated(self, x):
        self.held += x.nbytes
        self.peak = max(self.peak, self.held)
        weakref.finalize(x, self._freed, x.nbytes)
        return x

    def _freed(self, size):
        self.held -= size

    def forget(self):
        self.launches, self.uploads, self.waits, self.peak = [], [], [], self.held
