"""Section 3.1: hide tokens, pair sentences, and the loss of guessing each."""
