"""Keeping what a pretrained backbone knows while its encoder trains without labels.

On a few hundred photos, new batch norm statistics alone cost a ResNet 8 points, and so do a few steps at a rate that
suits training from scratch. `benchmarks/images_pretrained.py` measures what is left to gain.
"""

from manyview.core.contracts import Encoder
from manyview.core.layers import batch_norms
from manyview.nn.training.settings import Training


def protect_backbone(encoder: Encoder, settings: Training) -> None:
    """Freeze the backbone's batch norm statistics, and also its weights unless they have a rate of their own.

    Args:
        encoder: One in training mode, whose `extractor` is the pretrained backbone.
        settings: Of which `extractor_rate` is the backbone's own rate.
    """
    backbone = encoder.get_submodule("extractor")
    if settings.extractor_rate is None:
        backbone.requires_grad_(False).eval()
    for norm in batch_norms(backbone):
        norm.eval()
