"""python molecules.py FILE.csv: embed molecules, score the file's labels, and find those like aspirin."""

import sys

import manyview

model = manyview.fit(sys.argv[1])
print(model.evaluate(sys.argv[1]))
print(model.search(sys.argv[1], "CC(=O)Oc1ccccc1C(=O)O", k=3))
