"""The learning rate (appendices A.2 and A.3)."""

# For fine-tuning, by hidden size. A small model needs ten times the paper's rate.
_RATES = {128: 3e-4, 256: 1e-4, 512: 5e-5, 768: 3e-5}


def learning_rate(step: int, total: int, peak: float, warmup: float) -> float:
    """Rise in a line from 0 to the peak, then fall in a line to 0. Steps count from 0."""
    rising = round(warmup * total)
    if step < rising:
        return peak * step / rising
    return peak * (total - step) / (total - rising)


def usual_rate(hidden_size: int) -> float:
    return next((rate for size, rate in _RATES.items() if hidden_size <= size), 2e-5)
