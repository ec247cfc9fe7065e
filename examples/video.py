"""python video.py FOLDER: pretrain on clips, then learn their class folders."""

import sys

import manyview

pretrained = manyview.CoCoNet(minutes=0.1).fit(sys.argv[1])  # give both more minutes for real use
model = manyview.finetune(pretrained, sys.argv[1], minutes=0.05)
print(model.predict(sys.argv[1]).head())
