"""XLM-R (Conneau et al., 2020): RoBERTa, on a hundred languages at once.

Nothing in the model changes. One SentencePiece vocabulary of 250,002 pieces spells them all, and so
the embeddings are 69% of base's weights. No text is paired with its translation, and yet the middle
layers put the two close together.
"""

from dataclasses import replace

from minibert.relatives import roberta

FILES = replace(
    roberta.FILES,
    model_type="xlm-roberta",
    class_prefix="XLMRoberta",
    body="roberta",
    reads_vocab_txt=False,
    aliases={"xlm-r": "FacebookAI/xlm-roberta-base"},
)
XLM_R = roberta.ROBERTA.variant("XLM-R", files=(FILES,)).register()
