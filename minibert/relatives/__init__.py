"""What came before BERT and after it: one architecture a file, with its checkpoint's names."""

from minibert.architectures.architecture import close_the_built_in
from minibert.relatives import (  # noqa: F401
    albert,
    elmo,
    fasttext,
    glove,
    gpt,
    modernbert,
    mpnet,
    roberta,
    t5,
    word2vec,
    xlm_r,
    xlnet,
)

close_the_built_in()  # each of those has registered itself
