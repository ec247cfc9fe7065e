"""The `[data]` table of a recipe for graphs."""

from typing import Annotated, Literal

from msgspec import Meta, field

from manyview.core.errors import unknown
from manyview.core.settings import Positive, Section

GRAPH_VIEWS = ("graph", "augmented")
VIEWS = (*GRAPH_VIEWS, "fingerprint", "descriptors")
Content = Literal["graph", "fingerprint", "descriptors"]
Augmentation = Literal["nodes", "edges", "attributes", "subgraph"]
Share = Annotated[float, Meta(ge=0, lt=1)]


class Settings(Section):
    # If empty: graph, fingerprint and descriptors of a molecule, and graph, augmented and augmented of other graphs.
    views: tuple[str, ...] = ()
    smiles_column: str | None = None
    id_column: str | None = None
    label_column: str | tuple[str, ...] | None = None
    group_column: str | None = None  # as --group names it; the file of labels may have it instead
    # Each graph of an augmented view draws one of these.
    augmentations: Annotated[tuple[Augmentation, ...], Meta(min_length=1)] = ("nodes",)
    node_share: Share = 0.1  # dropped by "nodes"
    share: Share = 0.2  # of the edges moved, the nodes masked, or the nodes outside the subgraph
    # The views that the embedding's Gaussian kernel leaves out, each with its variance beside 1 for all the others.
    linear_views: dict[Content, Positive] = field(default_factory=lambda: {"fingerprint": 0.5})

    def view_names(self, molecular: bool) -> list[str]:
        """Two or more. A single view is used twice."""
        default = ("graph", "fingerprint", "descriptors") if molecular else ("graph", "augmented", "augmented")
        names = [name.lower() for name in self.views or default]
        for name in names:
            if name not in (known := VIEWS if molecular else GRAPH_VIEWS):
                raise unknown("view", name, known)
        return names * 2 if len(names) == 1 else names
