"""python images.py FOLDER: embed pictures, find those like the first, and export the model."""

import sys

import manyview

model = manyview.CoCoNet(minutes=0.1).fit(sys.argv[1])  # give it more minutes for real use
embedding = model.embed(sys.argv[1])
print(model.search(embedding, embedding.index[0], k=3))
print(model.export("pictures.onnx"))
