"""Say why CUDA does not work, and what to do about it."""

_INSTALL = 'in minibert\'s folder, run pip install ".[cuda12]" or ".[cuda13]", as nvidia-smi shows'


def require_device() -> None:
    """Raises an ImportError with the cause and the remedy."""
    try:
        import cupy
    except ImportError as error:
        cause = "" if error.name == "cupy" else f" ({_words(error)})"
        problem = f"CuPy is not installed, or does not load{cause}"
        raise ImportError(f"{problem}; {_INSTALL}.") from error
    # Without a driver, any other call would blame the driver's age.
    if cupy.cuda.runtime.driverGetVersion() == 0:
        raise ImportError("there is no NVIDIA driver; on Colab, choose a GPU runtime.")


def explain(error: BaseException) -> str:
    """The remedy if it is known, and always the error's own words."""
    text = f"{type(error).__name__}: {error}"
    for signs, advice in [
        (
            ("UNSUPPORTED_PTX_VERSION", "InsufficientDriver"),
            "the CUDA toolkit is newer than the driver; install the toolkit of the version that "
            'nvidia-smi shows, such as pip install "cuda-toolkit[nvrtc,cublas]==12.4.*".',
        ),
        (("NoDevice", "NO_DEVICE"), "the driver sees no GPU; check CUDA_VISIBLE_DEVICES."),
        (
            ("OutOfMemory", "OUT_OF_MEMORY", "MemoryAllocation", "ALLOC_FAILED"),
            "the GPU has too little free memory; close what else uses it, or try --accumulate.",
        ),
        (
            ("libcublas", "cublas64", "libnvrtc", "nvrtc64"),
            f"a CUDA library is missing; {_INSTALL}.",
        ),
    ]:
        if any(sign in text for sign in signs):
            return f"{advice} ({_words(error)})"
    return f"its first use failed ({_words(error)})."


def _words(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]
