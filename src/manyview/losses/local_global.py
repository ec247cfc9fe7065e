"""Losses between a sample's parts and its whole."""

from torch import Tensor
from torch.nn.functional import softplus


def local_global_jsd(parts: Tensor, wholes: Tensor, owners: Tensor) -> Tensor:
    """Deep InfoMax's Jensen-Shannon loss, with s = part . whole:

        mean over a part and its own whole of softplus(-s) + mean over a part and any other of softplus(s)

    Shapes:
        parts: (p, d)
        wholes: (n, d)
        owners, the row of `wholes` that each part belongs to: (p,)
    """
    scores = parts @ wholes.T
    own = scores.gather(1, owners[:, None])
    others = (softplus(scores).sum() - softplus(own).sum()) / (scores.numel() - len(parts))
    return softplus(-own).mean() + others
