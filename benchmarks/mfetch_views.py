"""Write the four sets of MFETCH's paper to DATA/mfetch, with its views, for `manyview reproduce mfetch-tables`."""

import sys
from pathlib import Path

import numpy as np
from scipy.io import savemat

import table_sets

MF_VIEWS = (0, 1, 4)  # FAC, FOU and PIX

folder = Path(sys.argv[1])
(folder / "mfetch").mkdir(exist_ok=True)
for name in (*table_sets.FACES_AND_OBJECTS, "MF"):
    views, labels = table_sets.load(folder, "Handwritten" if name == "MF" else name)
    views = [views[number] for number in MF_VIEWS] if name == "MF" else views
    cells = np.empty(len(views), object)
    cells[:] = views
    savemat(folder / "mfetch" / f"{name}.mat", {"X": cells, "y": np.unique(labels, return_inverse=True)[1]})
