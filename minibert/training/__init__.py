"""AdamW, its schedule, and the one training loop that every task shares."""
