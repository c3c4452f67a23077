"""From text to token ids: WordPiece (Wu et al., 2016), and learning its vocabulary."""
