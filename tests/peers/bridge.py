"""From our inputs and names to transformers'."""

from minibert.checkpoints.formats import format_of
from tests.helpers import assert_close


def padded(encodings, segments=True, pad_id=0):
    import torch

    def pad(name, fill=0):
        rows = [torch.tensor(getattr(encoding, name)) for encoding in encodings]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=fill)

    inputs = {"input_ids": pad("ids", pad_id), "attention_mask": pad("ids", -1) >= 0}
    return inputs | {"token_type_ids": pad("segments")} if segments else inputs


def assert_same_tensors(ours, theirs, kind, tolerance):
    """Every parameter's "value" or "grad"."""
    named, file_format = dict(theirs.named_parameters(remove_duplicate=False)), format_of(ours)
    names = {name: file_format.their_name(name, ours.purpose.task) for name in ours.parameters}
    # A tied tensor has several names, and must match exactly one of ours.
    assert sorted(id(named[x]) for x in names.values()) == sorted(map(id, theirs.parameters()))
    for name, parameter in ours.parameters.items():
        other = named[names[name]].grad if kind == "grad" else named[names[name]].detach()
        assert_close(file_format.turned(name, getattr(parameter, kind)), other.numpy(), tolerance)
