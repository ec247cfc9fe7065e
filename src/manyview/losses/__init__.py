"""The papers' losses as plain functions on tensors, for use in any training loop."""

from manyview.losses.contrastive import cross_view_nce, feature_nce, info_nce, recovery_nce
from manyview.losses.redundancy import barlow_twins
from manyview.losses.sliced import sliced_wasserstein

__all__ = ["barlow_twins", "cross_view_nce", "feature_nce", "info_nce", "recovery_nce", "sliced_wasserstein"]
