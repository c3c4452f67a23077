"""What BERT's checkpoints call things. Its tensors' names are ours too."""

from minibert.architectures.file_format import FileFormat

_SHARED = {"vocab_size": "vocab_size", "positions": "max_position_embeddings"}
BERT_FILES = FileFormat(
    "bert",
    "Bert",
    _SHARED
    | {
        "hidden_size": "hidden_size",
        "layers": "num_hidden_layers",
        "heads": "num_attention_heads",
        "feed_forward_size": "intermediate_size",
        "segments": "type_vocab_size",
        "activation": "hidden_act",
        "norm_eps": "layer_norm_eps",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
        "classifier_dropout": "classifier_dropout",
    },
    aliases={
        "tiny": "google/bert_uncased_L-2_H-128_A-2",
        "base": "google-bert/bert-base-uncased",
        "large": "google-bert/bert-large-uncased",
        "chinese": "google-bert/bert-base-chinese",
    },
)
# DistilBERT is BERT without segments. Its pre_classifier is a pooler with a ReLU.
DISTILBERT_FILES = FileFormat(
    "distilbert",
    "DistilBert",
    _SHARED
    | {
        "hidden_size": "dim",
        "layers": "n_layers",
        "heads": "n_heads",
        "feed_forward_size": "hidden_dim",
        "activation": "activation",
        "dropout": "dropout",
        "attention_dropout": "attention_dropout",
        "classifier_dropout": "seq_classif_dropout",
    },
    implied={"segments": 0, "pooler_activation": "relu", "layers": 6},
    synonyms={
        "hidden_size": "dim",
        "num_attention_heads": "n_heads",
        "num_hidden_layers": "n_layers",
    },
    renames={
        "encoder.layer": "transformer.layer",
        "attention.self.query": "attention.q_lin",
        "attention.self.key": "attention.k_lin",
        "attention.self.value": "attention.v_lin",
        "attention.output.dense": "attention.out_lin",
        "attention.output.LayerNorm": "sa_layer_norm",
        "intermediate.dense": "ffn.lin1",
        "output.dense": "ffn.lin2",
        "output.LayerNorm": "output_layer_norm",
        "pooler.dense": "pre_classifier",
        "cls.predictions.transform.dense": "vocab_transform",
        "cls.predictions.transform.LayerNorm": "vocab_layer_norm",
        "cls.predictions.bias": "vocab_projector.bias",
        "cls.predictions.decoder.weight": "vocab_projector.weight",
    },
)
