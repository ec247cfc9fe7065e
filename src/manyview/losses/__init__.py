"""The papers' losses as plain functions on tensors, for use in any training loop."""

from manyview.losses.clustering import sinkhorn, swav
from manyview.losses.contrastive import cross_view_nce, feature_nce, info_nce, recovery_nce
from manyview.losses.discrepancy import gaussian_kl, gradient_penalty, sliced_wasserstein
from manyview.losses.local_global import local_global_jsd
from manyview.losses.redundancy import barlow_twins

__all__ = [
    "barlow_twins",
    "cross_view_nce",
    "feature_nce",
    "gaussian_kl",
    "gradient_penalty",
    "info_nce",
    "local_global_jsd",
    "recovery_nce",
    "sinkhorn",
    "sliced_wasserstein",
    "swav",
]
