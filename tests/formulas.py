"""The papers' losses, written as slowly and literally as they are printed."""

from itertools import permutations

import torch
from torch.testing import assert_close

T = 0.3


def random(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def score(a, b):
    return torch.exp(a @ b / (a.norm() * b.norm()) / T)


def literal_nce(anchors, positives, further=lambda i: []):
    total = 0
    for i, anchor in enumerate(anchors):
        total -= torch.log(score(anchor, positives[i]) / sum(score(anchor, b) for b in [*positives, *further(i)]))
    return total / len(anchors)


def literal_cross_view(h, further=lambda i: []):
    views, size, _ = h.shape
    total = 0
    for i in range(size):
        negatives = [h[q, j] for j in range(size) if j != i for q in range(views)] + further(i)
        for m, v in permutations(range(views), 2):
            positive = score(h[m, i], h[v, i])
            total -= torch.log(positive / (positive + sum(score(h[m, i], other) for other in negatives)))
    return total / size


def assert_same_value_and_gradient(ours, literal, *inputs, tolerance=1e-7):
    inputs = [tensor.requires_grad_() for tensor in inputs]
    values = ours(*inputs), literal(*inputs)
    assert_close(*values, rtol=tolerance, atol=tolerance)
    assert_close(*(torch.autograd.grad(value, inputs) for value in values), rtol=tolerance, atol=tolerance)
