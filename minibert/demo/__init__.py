"""`minibert demo`: the whole story in a minute, with no network and no files."""
