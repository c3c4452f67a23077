"""Training. `adamw`, `schedule` and `step` are the mathematics, and the rest stands around them."""
