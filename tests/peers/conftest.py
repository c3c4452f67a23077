"""Comparisons with other libraries on real checkpoints and data: pytest -m peers.

The peers are imported inside fixtures and tests, so the quick tests never need them, and nothing
here can skip.
"""

import pytest


@pytest.fixture(scope="session")
def transformers():
    import transformers

    transformers.logging.set_verbosity_error()
    return transformers


@pytest.fixture(scope="session")
def torch():
    import torch

    return torch


@pytest.fixture
def rotations_in_float64(torch, monkeypatch):
    """transformers rounds ModernBERT's angles, queries and keys to float32, even in float64.

    This keeps its formulas, and takes out only that rounding.
    """
    from transformers.models.modernbert import modeling_modernbert as theirs

    def angles(self, x, position_ids, layer_type):
        d = self.config.hidden_size // self.config.num_attention_heads
        base = self.config.rope_parameters[layer_type]["rope_theta"]
        half = position_ids[..., None] / base ** (torch.arange(0, d, 2, dtype=torch.float64) / d)
        return tuple(f(torch.cat([half, half], -1)).to(x.dtype) for f in (torch.cos, torch.sin))

    def rotate(q, k, cos, sin, unsqueeze_dim=1):
        cos, sin = cos.unsqueeze(unsqueeze_dim), sin.unsqueeze(unsqueeze_dim)
        return tuple(x * cos + theirs.rotate_half(x) * sin for x in (q, k))

    monkeypatch.setattr(theirs.ModernBertRotaryEmbedding, "forward", angles)
    monkeypatch.setattr(theirs, "apply_rotary_pos_emb", rotate)
