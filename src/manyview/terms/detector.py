"""torchvision's Faster R-CNN (Ren et al., 2015) on the views' maps."""

from collections.abc import Sequence
from typing import Annotated, Any

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn.functional import interpolate

from manyview.core.contracts import Batch, Features, Layout, Step, Term, TermSettings
from manyview.core.errors import InputError, optional
from manyview.core.settings import Count, Positive

FINEST_STRIDE = 8
ASPECTS = (0.5, 1.0, 2.0)
POOLED = 4


class Settings(TermSettings):
    width: Count = 96  # of the one map that proposals and boxes are read from
    hidden: Count = 256
    regions: Count = 64  # of each picture, that the box head trains on
    most_boxes: Count = 100
    # Fine-tuning fills these in from the data.
    classes: tuple[str, ...] = ()
    anchors: Annotated[tuple[Positive, ...], Meta(min_length=1)] = (32,)


class Neck(nn.Module):
    """The views' maps from stride 8 down, summed at the finest of them."""

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.out_channels = width
        # The last stage at each size. Sizes round up or down, so the stride is judged with a margin.
        by_size = {shape[-1]: stage for stage, shape in enumerate(layout.stages[0])}
        coarse = [stage for size, stage in by_size.items() if layout.inputs[0][-1] / size > 0.7 * FINEST_STRIDE]
        self.stages = coarse or [len(layout.stages[0]) - 1]
        channels = [sum(view[stage][0] for view in layout.stages) for stage in self.stages]
        self.lateral = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        self.mix = nn.Sequential(nn.GroupNorm(1, width), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1), nn.ReLU())

    def forward(self, features: Sequence[Features]) -> Tensor:
        joined = [torch.cat([view.stages[stage] for view in features], dim=1).float() for stage in self.stages]
        finest, *others = (lateral(maps) for lateral, maps in zip(self.lateral, joined, strict=True))
        return self.mix(sum((interpolate(maps, finest.shape[2:]) for maps in others), finest))


class Detector(Term):
    needs = ("stages",)

    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__(settings, layout)
        if not settings.classes or not layout.stages[0]:
            raise InputError("The detector term needs pictures with boxes. Use `finetune --task detect`.")
        detection = optional("torchvision.models.detection", "images", "Detection", package="torchvision")
        from torchvision.ops import MultiScaleRoIAlign

        self.image_list = detection.image_list.ImageList
        self.network: Any = detection.FasterRCNN(
            Neck(layout, settings.width),
            rpn_anchor_generator=detection.rpn.AnchorGenerator((settings.anchors,), (ASPECTS,)),
            rpn_pre_nms_top_n_train=600,
            rpn_post_nms_top_n_train=2 * settings.regions,
            rpn_post_nms_top_n_test=3 * settings.most_boxes,
            box_roi_pool=MultiScaleRoIAlign(["0"], POOLED, sampling_ratio=1),
            box_head=detection.faster_rcnn.TwoMLPHead(settings.width * POOLED**2, settings.hidden),
            box_predictor=detection.faster_rcnn.FastRCNNPredictor(settings.hidden, len(settings.classes) + 1),
            box_batch_size_per_image=settings.regions,
            box_positive_fraction=0.5,
            box_detections_per_img=settings.most_boxes,
        )

    def _run(self, batch: Batch, features: Sequence[Features], targets: list[dict] | None) -> tuple[list[dict], dict]:
        pictures, maps = batch.inputs[0], {"0": self.network.backbone(features).contiguous()}
        sizes = [tuple(pictures.shape[2:])] * len(pictures)
        proposals, proposal_losses = self.network.rpn(self.image_list(pictures, sizes), maps, targets)
        found, box_losses = self.network.roi_heads(maps, proposals, sizes, targets)
        return found, proposal_losses | box_losses

    def forward(self, step: Step) -> Tensor:
        # Class 0 is the background.
        targets = [{"boxes": corners, "labels": classes + 1} for corners, classes in step.batch.boxes]
        return torch.stack(list(self._run(step.batch, step.features, targets)[1].values())).sum()

    def detect(self, batch: Batch, features: Sequence[Features]) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Each picture's boxes, their classes and their scores, from the best."""
        return [(one["boxes"], one["labels"] - 1, one["scores"]) for one in self._run(batch, features, None)[0]]


TERM = Detector
