"""GPU kernels: `ladders`, in Numba CUDA, to learn from; `backend`, in CUDA C++, for speed."""
