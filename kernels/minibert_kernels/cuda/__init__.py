"""GPU kernels: `ladders`, in Numba CUDA, to learn from; `backend`, in CUDA C++, for speed."""

from minibert_kernels.backend import Backend


def load() -> Backend:
    from minibert_kernels.cuda.diagnosis import explain, require_device

    require_device()
    try:
        from minibert_kernels.cuda.backend import Cuda

        return Cuda()
    except RuntimeError as error:  # as CuPy's errors are
        raise OSError(explain(error)) from error
