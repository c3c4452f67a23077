"""Everything that touches a file or the network. Input is checked here, once."""
