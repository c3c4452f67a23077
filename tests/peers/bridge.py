"""From our inputs and names to transformers'."""

from minibert.io.families import family_of
from tests.helpers import assert_close


def padded(encodings, segments=True):
    import torch

    def pad(name):
        rows = [torch.tensor(getattr(encoding, name)) for encoding in encodings]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)

    inputs = {"input_ids": pad("ids"), "attention_mask": pad("ids") != 0}
    return inputs | {"token_type_ids": pad("segments")} if segments else inputs


def assert_same_tensors(ours, theirs, kind, tolerance):
    """Every parameter's "value" or "grad"."""
    named, family = dict(theirs.named_parameters()), family_of(ours.config)
    assert named.keys() == set(map(family.their_name, ours.parameters))
    for name, parameter in ours.parameters.items():
        other = named[family.their_name(name)]
        other = other.grad if kind == "grad" else other.detach()
        assert_close(getattr(parameter, kind), other.numpy(), tolerance)
