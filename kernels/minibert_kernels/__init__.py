"""Fast replacements for minibert's operations. They know arrays, and nothing of the model."""
