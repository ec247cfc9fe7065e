"""Contrastive losses. Similarity is always the cosine over a temperature t."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def _diagonal_cross_entropy(logits: Tensor) -> Tensor:
    return -logits.log_softmax(-1).diagonal(dim1=-2, dim2=-1).mean()


def _similarities(anchors: Tensor, others: Tensor, temperature: float) -> Tensor:
    return (normalize(anchors, dim=-1) / temperature) @ normalize(others, dim=-1).mT


def _negative_similarities(anchors: Tensor, negatives: Tensor, temperature: float, own: Tensor | None) -> Tensor:
    logits = _similarities(anchors, negatives, temperature)
    # Finite, so that an anchor left without negatives has a zero gradient and not NaN.
    return logits if own is None else logits.masked_fill_(own, -1e9)


def info_nce(
    anchors: Tensor,
    positives: Tensor,
    temperature: float,
    negatives: Tensor | None = None,
    own: Tensor | None = None,
) -> Tensor:
    """NCE(A, B) = mean_i -log( exp(cos(a_i, b_i)/t) / sum_j exp(cos(a_i, b_j)/t) ).

    `negatives`, such as a memory bank's rows, join the sum over j, except where `own` is true.

    Shapes:
        anchors, positives: (..., n, d), whose leading axes are averaged over
        negatives: (k, d)
        own: (n, k)
    """
    logits = _similarities(anchors, positives, temperature)
    if negatives is not None:
        logits = torch.cat([logits, _negative_similarities(anchors, negatives, temperature, own)], dim=-1)
    return _diagonal_cross_entropy(logits)


def feature_nce(anchors: Tensor, positives: Tensor, temperature: float, floor: float = 0) -> Tensor:
    """NCE(A', B'): a component, as a column over the samples, against the components of another view.

    A cosine's gradient grows without limit as a column shrinks, and data of low rank leaves some columns
    empty. With a `floor`, no column counts as shorter than that share of the longest.

    Shapes:
        anchors, positives: (n, d)
    """

    def unit(columns: Tensor) -> Tensor:
        lengths = columns.norm(dim=0)
        return columns / lengths.clamp_min(floor * lengths.detach().max() + 1e-12)

    return _diagonal_cross_entropy(unit(anchors).T @ unit(positives) / temperature)


def recovery_nce(inputs: Tensor, codes: Tensor, decoder: Tensor, temperature: float) -> Tensor:
    """NCE(X, Y F), without forming Y F: cos(x, yF) = (x F').y / (|x| sqrt(y F F' y')).

    Shapes:
        inputs X: (n, D)
        codes Y: (n, d)
        decoder F: (d, D)
    """
    squared_lengths = (codes @ (decoder @ decoder.T) * codes).sum(-1, keepdim=True)
    scaled_codes = codes * squared_lengths.clamp_min(1e-12).rsqrt() / temperature
    return _diagonal_cross_entropy(normalize(inputs, dim=-1) @ decoder.T @ scaled_codes.T)


def cross_view_nce(
    views: Tensor, temperature: float, negatives: Tensor | None = None, own: Tensor | None = None
) -> Tensor:
    """The second line of CoCoNet's equation 6, with S(a, b) = exp(cos(a, b)/t):

        sum_{m != v} mean_i -log( S(h_i^m, h_i^v) / (S(h_i^m, h_i^v) + sum_{j != i} sum_q S(h_i^m, h_j^q)) )

    For two views this is twice SimCLR's loss. `negatives` join the sum over j, except where `own` is true.

    Shapes:
        views: (V, n, d)
        negatives: (V, k, d)
        own: (n, k)
    """
    count, size, _ = views.shape
    flat = views.flatten(0, 1)
    same_sample = torch.eye(size, dtype=torch.bool, device=views.device).repeat(count, count)
    log_negatives = _negative_similarities(flat, flat, temperature, same_sample).logsumexp(-1)
    if negatives is not None:
        own = None if own is None else own.repeat(count, count)
        stored = _negative_similarities(flat, negatives.flatten(0, 1), temperature, own)
        log_negatives = torch.logaddexp(log_negatives, stored.logsumexp(-1))
    by_sample = views.transpose(0, 1)
    positives = _similarities(by_sample, by_sample, temperature)
    losses = torch.nn.functional.softplus(log_negatives.view(count, size).T[..., None] - positives)
    return (losses.mean(0) * (1 - torch.eye(count, device=views.device))).sum()
