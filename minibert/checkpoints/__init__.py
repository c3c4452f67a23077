"""Models to and from files: folders as transformers writes them, and the hub."""
