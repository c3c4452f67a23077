"""What the user has asked of the `cpu` backend, through the environment."""

import os


def asked_gemm() -> str:
    """One of "own" and "blas", or "" for the default."""
    if (choice := os.environ.get("MINIBERT_GEMM", "")) not in ("", "own", "blas"):
        raise ValueError("MINIBERT_GEMM must be own or blas")
    return choice
