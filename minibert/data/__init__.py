"""Users' files and named data sets. Input is checked here, once."""
