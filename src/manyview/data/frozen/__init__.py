"""One pretrained backbone alone: with a single view there is nothing to fuse, so its features are the embedding."""

from dataclasses import replace

from manyview.data import tables
from manyview.data._kind import Evidence

KIND = replace(
    tables.KIND,
    package=__name__,
    default_method="backbone",
    takes=lambda paths: True,
    evidence=lambda paths: Evidence.NONE,
    evidence_in_memory=lambda data: Evidence.NONE,
    own_settings=(),
    own_methods=("backbone",),
    plain={},
    has_closed_forms=False,
)
