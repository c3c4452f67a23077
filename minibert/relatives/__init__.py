"""What came before BERT and after it: one architecture a file, with its checkpoint's names."""

from minibert.architectures.architecture import close_the_built_in
from minibert.relatives import albert, elmo, gpt, modernbert, roberta, word2vec  # noqa: F401

close_the_built_in()  # each of those has registered itself
