"""torchvision's Faster R-CNN (Ren et al., 2015) on the views' maps."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn.functional import interpolate

from manyview.core.contracts import Batch, Features, Layout, Step, Term, TermSettings
from manyview.core.errors import InputError, note, optional
from manyview.core.settings import Count, Positive, Whole

FINEST_STRIDE = 8
ASPECTS = (0.5, 1.0, 2.0)
POOLED = 4
LEAST_PROPOSALS = 300
PROPOSALS_PER_OBJECT = 10  # several overlap each object, and some lie on the background
LIKELY_SCORE = 0.25  # from which a box counts as an object, in judging how crowded a picture is


class Settings(TermSettings):
    width: Count = 96  # of the one map that proposals and boxes are read from
    hidden: Count = 256
    regions: Count = 64  # of each picture, that the box head trains on
    most_boxes: Whole = 0  # above 0, the most that are found in one picture
    exact_strides: bool = False  # runs of format 1 lack this, and guess the strides from the maps' sizes
    # Fine-tuning fills these in from the data.
    classes: tuple[str, ...] = ()
    anchors: Annotated[tuple[Positive, ...], Meta(min_length=1)] = (32,)


class Neck(nn.Module):
    """The views' maps from stride 8 down, summed at the finest of them."""

    def __init__(self, layout: Layout, width: int, exact_strides: bool) -> None:
        super().__init__()
        self.out_channels = width
        # The last stage at each size. Sizes round up or down, so the stride is judged with a margin.
        by_size = {shape[-1]: stage for stage, shape in enumerate(layout.stages[0])}
        coarse = [stage for size, stage in by_size.items() if layout.inputs[0][-1] / size > 0.7 * FINEST_STRIDE]
        self.stages = coarse or [len(layout.stages[0]) - 1]
        # torchvision takes the stride for a power of two. A map of any other, such as a ViT's 14, is resampled.
        guess = 2 ** round(math.log2(layout.inputs[0][-1] / layout.stages[0][self.stages[0]][-1]))
        strides = layout.strides[self.stages[0]] if layout.strides else (guess, guess)
        self.stride = min(FINEST_STRIDE, guess) if exact_strides else None
        self.zoom = [stride / self.stride if self.stride else 1.0 for stride in strides]
        channels = [sum(view[stage][0] for view in layout.stages) for stage in self.stages]
        self.lateral = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        self.mix = nn.Sequential(nn.GroupNorm(1, width), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1), nn.ReLU())

    def forward(self, features: Sequence[Features]) -> Tensor:
        joined = [torch.cat([view.stages[stage] for view in features], dim=1).float() for stage in self.stages]
        finest, *others = (lateral(maps) for lateral, maps in zip(self.lateral, joined, strict=True))
        summed = sum((interpolate(maps, finest.shape[2:]) for maps in others), finest)
        return self.mix(summed if self.zoom == [1, 1] else interpolate(summed, scale_factor=self.zoom, mode="bilinear"))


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
            Neck(layout, settings.width, settings.exact_strides),
            rpn_anchor_generator=detection.rpn.AnchorGenerator((settings.anchors,), (ASPECTS,)),
            rpn_pre_nms_top_n_train=600,
            rpn_post_nms_top_n_train=2 * settings.regions,
            box_roi_pool=MultiScaleRoIAlign(["0"], POOLED, sampling_ratio=1),
            box_head=detection.faster_rcnn.TwoMLPHead(settings.width * POOLED**2, settings.hidden),
            box_predictor=detection.faster_rcnn.FastRCNNPredictor(settings.hidden, len(settings.classes) + 1),
            box_batch_size_per_image=settings.regions,
            box_positive_fraction=0.5,
            box_detections_per_img=settings.most_boxes or None,
        )

    def _run(self, maps: Tensor, size: Sequence[int], targets: list[dict] | None) -> tuple[list[dict], dict]:
        """The boxes and the losses, from the neck's maps of pictures of this height and width."""
        named, sizes, stride = {"0": maps.contiguous()}, [tuple(size)] * len(maps), self.network.backbone.stride
        # torchvision spaces the anchors by dividing the shape of this tensor by that of the map.
        covered = torch.empty(0, *([side * stride for side in maps.shape[2:]] if stride else size))
        proposals, proposal_losses = self.network.rpn(self.image_list(covered, sizes), named, targets)
        found, box_losses = self.network.roi_heads(named, proposals, sizes, targets)
        return found, proposal_losses | box_losses

    def forward(self, step: Step) -> Tensor:
        # Class 0 is the background.
        targets = [{"boxes": corners, "labels": classes + 1} for corners, classes in step.batch.boxes]
        _, losses = self._run(self.network.backbone(step.features), step.batch.inputs[0].shape[2:], targets)
        return torch.stack(list(losses.values())).sum()

    def detect(self, batch: Batch, features: Sequence[Features]) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Each picture's boxes, their classes and their scores, from the best."""
        found = [self._search(maps[None], batch.inputs[0].shape[2:]) for maps in self.network.backbone(features)]
        return [(one["boxes"], one["labels"] - 1, one["scores"]) for one in found]

    def _search(self, maps: Tensor, size: Sequence[int]) -> dict[str, Tensor]:
        """One picture's boxes. The more objects it turns out to hold, the more proposals are examined."""
        most, rpn = self.settings.most_boxes, self.network.rpn
        proposals = 3 * most or LEAST_PROPOSALS
        while True:
            rpn._pre_nms_top_n["testing"], rpn._post_nms_top_n["testing"] = max(1000, 3 * proposals), proposals
            [found], _ = self._run(maps, size, None)
            objects = int((found["scores"] > LIKELY_SCORE).sum())
            if is_full := 0 < most == objects:
                note(f"Some pictures reach this run's limit of {most} boxes. Fine-tune with most_boxes=0 for no limit.")
            if is_full or PROPOSALS_PER_OBJECT * objects <= proposals:
                return found
            proposals = max(2 * proposals, PROPOSALS_PER_OBJECT * objects)


TERM = Detector
