"""Section 4, one task a file: a head on the last hidden state, and a loss on the head's logits.

A loss takes a `count`, as `cross_entropy` does: the number of targets in the whole training step.
"""
