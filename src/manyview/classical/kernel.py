"""KMSA-style kernel subspaces: each view's kernel PCA, pulled towards the other views' subspaces."""

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer

from manyview.classical.correlation import Views, top_eigenvectors

ROUNDS = 5
WEIGHT_EXPONENT = 3


class GaussianKernel:
    """A sample's centred similarities to the training samples; the width is their mean squared distance."""

    def __init__(self, view: np.ndarray) -> None:
        self.view, self.gamma = view, 1 / (2 * view.var(0).sum())
        self.centerer = KernelCenterer().set_output(transform="default").fit(rbf_kernel(view, gamma=self.gamma))

    def __call__(self, view: np.ndarray) -> np.ndarray:
        return self.centerer.transform(rbf_kernel(view, self.view, gamma=self.gamma))


def kmsa(kernels: Views, count: int, agreement: float) -> Views:
    """Alternate U_m = top eigenvectors of K_m / |K_m| + agreement * sum_{v != m} w_v U_v U_v'.

    A view's weight w grows with its objective to the power 1 / (3 - 1). The coefficients returned give
    each view's U_m on the training samples, scaled by its weight and by kernel PCA's spread.
    """
    spectra = [np.linalg.eigvalsh(kernel)[-1] for kernel in kernels]
    scaled = [kernel / largest for kernel, largest in zip(kernels, spectra, strict=True)]
    subspaces = [top_eigenvectors(kernel, count) for kernel in scaled]
    weights, objectives = np.full(len(kernels), 1 / len(kernels)), np.empty(len(kernels))
    for _ in range(ROUNDS):
        for view, kernel in enumerate(scaled):
            others = np.hstack(
                [w**0.5 * u for v, (w, u) in enumerate(zip(weights, subspaces, strict=True)) if v != view]
            )
            target = kernel + agreement * others @ others.T
            subspaces[view] = top_eigenvectors(target, count)
            objectives[view] = np.sum(subspaces[view] * (target @ subspaces[view]))
        weights = objectives ** (1 / (WEIGHT_EXPONENT - 1))
        weights /= weights.sum()
    # A subspace has no axes of its own. All are turned to match shared ones, so that their sum means something.
    shared = top_eigenvectors(np.average(scaled, axis=0, weights=weights), count)
    coefficients = []
    for kernel, subspace, weight, largest in zip(scaled, subspaces, weights, spectra, strict=True):
        left, _, right = np.linalg.svd(subspace.T @ shared)
        aligned = subspace @ left @ right
        spread = np.sqrt(np.sum(aligned * (kernel @ aligned), axis=0).clip(0))
        ridged = kernel + 1e-4 * np.eye(len(kernel))
        coefficients.append(np.linalg.solve(ridged, aligned * spread * weight) / largest)
    return coefficients
