"""The learning rate (appendices A.2 and A.3)."""


def learning_rate(step: int, total: int, peak: float, warmup: float) -> float:
    """Rise in a line from 0 to the peak, then fall in a line to 0. Steps count from 0.

    `warmup` is the fraction of the `total` steps that the rise takes.
    """
    rising = round(warmup * total)
    if step < rising:
        return peak * step / rising
    return peak * (total - step) / (total - rising)
