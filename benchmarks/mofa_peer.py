"""mofapy2 with its defaults, and views scaled alike, as its tutorials advise for views in different units."""

import contextlib
import io

import numpy as np
from mofapy2.run.entry_point import entry_point


def mofa_factors(views: list[np.ndarray], factors: int, likelihoods: list[str] | None = None) -> np.ndarray:
    """The training samples' factors. MOFA has no way to embed new samples."""
    with contextlib.redirect_stdout(io.StringIO()):
        model = entry_point()
        model.set_data_options(scale_views=True)
        model.set_data_matrix([[np.array(view, float)] for view in views], likelihoods or ["gaussian"] * len(views))
        model.set_model_options(factors=factors)
        model.set_train_options(seed=1, convergence_mode="fast")
        model.build()
        model.run()
    return model.model.nodes["Z"].getExpectation().astype(np.float32)
