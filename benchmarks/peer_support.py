"""Lets two peers load beside the newest libraries. Import it before them; manyview itself needs neither change."""

import torch
from sklearn.utils import _array_api

# PyTorch Geometric 2.8 compiles one class with TorchScript as it loads. torch 2.16 has no TorchScript compiler.
if not hasattr(torch.jit, "script"):
    torch.jit.script = lambda target: target

# cca-zoo 4.0 imports this private function, which scikit-learn 1.10 has renamed.
if not hasattr(_array_api, "device"):
    _array_api.device = _array_api.array_device
