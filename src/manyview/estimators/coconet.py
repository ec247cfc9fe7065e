"""CoCoNet: consistency and complementarity between deep encoders' views."""

from collections.abc import Callable
from typing import Any

from manyview.estimators.trained import TrainedEstimator


class CoCoNet(TrainedEstimator):
    """Learn an embedding of images, molecules, other graphs, clips or tables, without labels.

    `fit` takes a folder of images, an array (n, height, width[, channels]) or (n, channels, height, width),
    a list of images, or a torch Dataset of images or (image, label). Floats lie between 0 and 1.
    It also takes a folder of clips, a file or list of SMILES, or a PyTorch Geometric dataset.

    Args:
        views: The colour views to use, such as ["rgb", "l"]. For tables, as in `MFETCH`.
        recipe: "paper", another shipped recipe, a TOML file or a dict. None is the default recipe.
        settings: Changes to the recipe by dotted key, such as {"training.batch_size": 128}.
        epochs: Passes over the data, in place of the recipe's length. 0 gives the untrained model.
        minutes: A time for the whole fit, in place of `epochs`.
        random_state: The seed. The same seed, steps and machine give the same result.
        device: "auto", "cpu", "cuda" or "cuda:N".
        verbose: Whether to show progress on stderr.
        callback: Called with each row of `history_` as it is logged, such as `manyview.TensorBoard(folder)`.

    Attributes:
        view_names_: The views, in the order of their parts of the embedding.
        n_iter_: The number of training steps taken.
        history_: A DataFrame of the loss, each term and the effective rank over training.
    """

    method = "coconet"

    def __init__(
        self,
        *,
        views: Any = None,
        recipe: Any = None,
        settings: dict[str, Any] | None = None,
        epochs: float | None = None,
        minutes: float | None = None,
        random_state: Any = 0,
        device: str = "auto",
        verbose: bool = True,
        callback: Callable[[dict[str, float]], Any] | None = None,
    ) -> None:
        self.views = views
        self.recipe = recipe
        self.settings = settings
        self.epochs = epochs
        self.minutes = minutes
        self.random_state = random_state
        self.device = device
        self.verbose = verbose
        self.callback = callback
