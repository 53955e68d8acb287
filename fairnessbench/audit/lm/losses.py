"""The three debiasing losses. Each gives one value for each occurrence of a term, whatever else is in the batch.

`first` and `second` hold the output embeddings of the two sides of the term pairs, one pair in each row.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

KEPT_VARIANCE = 0.5


def lmd_loss(first_logits: Tensor, second_logits: Tensor, contains: Tensor) -> Tensor:
    """The mean of |ln(y1 / y2)| over the pairs that contain the term, which is that of |logit 1 - logit 2|.

    Each argument has a row for each occurrence and a column for each pair.
    """
    return ((first_logits - second_logits).abs() * contains).sum(dim=1) / contains.sum(dim=1)


def add_loss(attributes: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The sum over pairs of |cos(t1, a) - cos(t2, a)|."""
    return (normalize(attributes) @ (normalize(first) - normalize(second)).T).abs().sum(dim=1)


def hd_loss(attributes: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The sum over the bias directions b of |a · b|, the length of a's projection on each."""
    return (attributes @ bias_directions(first, second).T).abs().sum(dim=1)


def bias_directions(first: Tensor, second: Tensor) -> Tensor:
    """The fewest right singular vectors of the half-differences that hold half of their variance."""
    _, singular, directions = torch.linalg.svd((first - second) / 2, full_matrices=False)
    explained = singular.square().cumsum(dim=0)
    short = explained < (KEPT_VARIANCE - 1e-6) * explained[-1]  # so that rounding cannot undo an exact half
    return torch.as_tensor(directions[: int(short.sum()) + 1])
