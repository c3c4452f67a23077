"""Load a tokenizer, and save one as vocab.txt or tokenizer.json, with tokenizer_config.json."""

import json
from pathlib import Path

from minibert.checkpoints.hub import find_model
from minibert.checkpoints.tokenizer_folder import looks_uncased, read_tokenizer
from minibert.checkpoints.tokenizer_json import described, template
from minibert.data.files import PathLike, set_aside, write_json, write_text
from minibert.data.text_files import TextFile
from minibert.text.internals import BERT_ROLES, second_segment, stored_form
from minibert.text.tokenizer import Tokenizer

TOKENIZER_FILES = ("vocab.txt", "tokenizer.json", "tokenizer_config.json")


def load_tokenizer(model: PathLike) -> Tokenizer:
    """A model's tokenizer, without its weights; or one for a vocabulary file, a piece a line."""
    path = Path(model).expanduser()
    if not path.is_file():
        return read_tokenizer(find_model(model, weights=False, for_tokenizer=True)).tokenizer
    pieces = [line for _, line in TextFile(path)]
    while pieces and not pieces[-1]:
        pieces.pop()
    return Tokenizer(pieces, lowercase=looks_uncased(pieces))


def save_tokenizer(
    tokenizer: Tokenizer, folder: Path, max_length: int, segments: bool, as_json: bool
) -> None:
    name, text, settings = stored_form(tokenizer)
    others = ["added_tokens.json", "special_tokens_map.json"]
    if name == "tokenizer.json":
        if segments and second_segment(tokenizer) != 1:  # transformers must count as we do
            description = json.loads(text) | {"post_processor": template(tokenizer)}
            text = json.dumps(description, ensure_ascii=False)
    elif as_json:
        write_json(folder / "tokenizer.json", described(tokenizer, settings), keep_old=True)
        settings |= BERT_ROLES
    else:
        others.append("tokenizer.json")
    for other in others:  # another tokenizer's, which would overrule this one's files
        if (folder / other).exists():
            set_aside(folder / other)
    write_text(folder / name, text, keep_old=True)
    inputs = ["input_ids", *["token_type_ids"] * segments, "attention_mask"]
    settings |= {"model_max_length": max_length, "model_input_names": inputs}
    write_json(folder / "tokenizer_config.json", settings, keep_old=True)
