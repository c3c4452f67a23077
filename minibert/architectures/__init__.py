"""What an architecture is, the registry of them, and the `Model` that gives one its weights.

Start with `architecture`. Its defaults are BERT's, and come from the other files here.
"""
