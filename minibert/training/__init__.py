"""`adamw`, `schedule` and `step` are the mathematics of training, and `end_to_end` runs them.

The rest is what a real run has around them.
"""
