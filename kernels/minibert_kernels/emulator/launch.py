"""One launch: check its shape, prepare the kernel, run it, and say whose fault a failure is."""

import functools
import inspect
import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from minibert_kernels.emulator.bytecode import SITES, Site
from minibert_kernels.emulator.device import MOST_SHARED_BYTES
from minibert_kernels.emulator.report import Fault, Launch, Mistake, NotEmulated
from minibert_kernels.emulator.scheduler import Scheduler
from minibert_kernels.emulator.scope import Scope
from minibert_kernels.emulator.steps import counting_lines
from minibert_kernels.emulator.threads import Dim3
from minibert_kernels.emulator.watcher import Watcher

_MOST_THREADS = 2**24


def run(kernel: Any, shape: Sequence[Any], args: Sequence[Any], count: bool) -> Launch:
    """`shape` is (grid, block), and perhaps a stream and the bytes of dynamic shared memory."""
    function = kernel.py_func
    watcher = Watcher(function.__name__, count)
    grid, block = (tuple(np.atleast_1d(sizes).tolist()) for sizes in shape[:2])
    stream, dynamic = (*shape[2:], 0, 0)[:2]
    if problem := _launch_problem(grid, block, stream, dynamic):
        watcher.launch.faults.append(Fault("launch", function.__code__.co_firstlineno, problem))
        return watcher.launch
    if (threads := math.prod(grid + block)) > _MOST_THREADS:
        raise NotEmulated(f"{threads:,} threads, or more than {_MOST_THREADS:,}", "Try fewer.")
    inspect.signature(function).bind(*args)
    code = function.__code__
    names = [*code.co_varnames[: code.co_argcount], *["an argument"] * len(args)]
    scheduler = Scheduler(watcher, Dim3(*grid), Dim3(*block), int(dynamic))
    scope = Scope(watcher, scheduler.device)
    try:
        body = functools.partial(scope.kernel(kernel), *map(scope.argument, names, args))
        watching = counting_lines() if scope.may_loop_unseen() else nullcontext()
        with watching, np.errstate(all="ignore"):
            scheduler.run(body)
        scope.check_every_path(kernel, body.args)  # last, since a run gives exact types
        scope.freeze()
    except NotEmulated as lack:
        if not watcher.launch.faults:  # those were found before it, and stand
            raise lack from None
    except Exception as error:
        _report(error, scheduler, Site(code, 0))
    return watcher.launch


def _launch_problem(grid: Any, block: Any, stream: Any, dynamic: Any) -> str | None:
    whole = all(isinstance(n, int) and n >= 1 for n in (*grid, *block))
    if not whole or not {len(grid), len(block)} <= {1, 2, 3}:
        return f"grid {grid} and block {block} must be one to three whole numbers of at least 1."
    grid, block = Dim3(*grid), Dim3(*block)
    if math.prod(block) > 1024 or block.z > 64:
        return f"a block has at most 1,024 threads, and 64 along z, not {tuple(block)}."
    if max(grid.y, grid.z) > 65535:
        return f"a grid has at most 65,535 blocks along y and z, not {tuple(grid)}."
    if isinstance(stream, (int, np.integer)) and stream != 0:
        return f"a launch is [blocks, threads, stream, shared bytes], and {stream} is no stream."
    if not isinstance(dynamic, (int, np.integer)) or not 0 <= dynamic <= MOST_SHARED_BYTES:
        return f"dynamic shared memory is a whole number of bytes up to 49,152, not {dynamic}."
    return None


def _report(error: Exception, scheduler: Scheduler, site: Site) -> None:
    trace, in_kernel = error.__traceback__, False
    while trace:  # to the deepest frame that is the kernel's
        if in_kernel := SITES in trace.tb_frame.f_globals:
            site = Site(trace.tb_frame.f_code, trace.tb_lasti)
        trace = trace.tb_next
    thread, problem = scheduler.running, f"{type(error).__name__}: {error}"
    if isinstance(error, Mistake):
        kind, message, site = error.kind, error.message, error.site or site
    elif not thread:
        raise error
    elif isinstance(error, NameError):  # every global is defined, so it is a variable
        kind, message = "uninitialised", f"{problem}."
    elif in_kernel or isinstance(error, TypeError):  # a value of the wrong kind, or a `raise`
        kind, message = "error", f"{problem}."
    else:
        raise NotEmulated(f"{site} ({problem})", "Write that line in another way.") from error
    scheduler.watcher.fault(kind, site, f"{thread}: {message}" if thread else message)
