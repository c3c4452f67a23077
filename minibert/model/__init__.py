"""BERT, in the order of the paper's section 3: config, batch, embeddings, encoder, bert, heads.

The names here are the public ones: the parts from which to build an architecture of your own.
"""

from minibert.model.embeddings import embeddings
from minibert.model.encoder import Run, encoder, encoder_layer, self_attention

__all__ = ["Run", "embeddings", "encoder", "encoder_layer", "self_attention"]
