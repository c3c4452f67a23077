"""Check hand-written gradients against finite differences, and kernels against the reference."""
