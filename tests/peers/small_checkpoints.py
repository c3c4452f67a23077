"""Small checkpoints as transformers writes them. Their weights are large, so that a fault shows."""

import string

import minibert
from tests.checkpoints.editing import edit
from tests.helpers import assert_close

CHARACTERS = [*string.ascii_letters, *"é中文.,'"]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "<s>", "</s>", "<unk>", "<mask>", "oven"]
PIECES += [*CHARACTERS, *(f"##{x}" for x in CHARACTERS)]
TEXTS = [
    "The Oven's warm, and the ovens glow.",
    " Café 中文 [MASK] <mask>  <e1>rye</e1> RYE ryebread ``so'' ",
]


def random_model(folder, kind, size, **options):
    import torch

    torch.manual_seed(1)
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 20, "max_position_embeddings": 160, "initializer_range": 0.4}
    kind(kind.config_class(vocab_size=size, **sizes | options)).save_pretrained(folder)
    return folder


def bert(folder, head="Model", spare=3, **options):
    import transformers

    random_model(folder, getattr(transformers, f"Bert{head}"), len(PIECES) + spare, **options)
    (folder / "vocab.txt").write_bytes("".join(f"{piece}\n" for piece in PIECES).encode())
    edit(folder / "tokenizer_config.json", do_lower_case=False)
    return folder


def assert_reads_as_transformers(folder, model=None):
    """The same ids and the same mean state, for texts and pairs, whole and cut."""
    import transformers

    model = model or minibert.load(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    encoder = transformers.AutoModel.from_pretrained(folder)
    for texts in [TEXTS[0]], [TEXTS[1]], TEXTS:
        for limit in None, 13:
            inputs = tokenizer(*texts, truncation=True, max_length=limit, return_tensors="pt")
            length = limit or model.purpose.max_length
            assert model.tokenizer.encode(*texts, max_length=length).ids == (
                inputs["input_ids"][0].tolist()
            )
            given = tuple(texts) if texts is TEXTS else texts[0]
            theirs = encoder(**inputs).last_hidden_state.mean(1).detach()
            assert_close(minibert.embed(model, [given], max_length=limit), theirs, 1e-4)
