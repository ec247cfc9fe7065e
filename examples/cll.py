"""Predict IGHV status in leukaemia from drug responses and mutations (Dietrich et al., 2018).

    python examples/cll.py FOLDER [--mofa]

FOLDER holds cll_drugs.csv, cll_mutations.csv and cll_metadata.csv as they are published: features in
rows, with gaps, and with patients missing from a view. --mofa adds mofapy2, which must be installed.
"""

import argparse
import sys
import time
from pathlib import Path

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold, cross_val_score

from manyview import MFETCH, PCA
from manyview.evaluation.scores import few_label_accuracy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--mofa", action="store_true")
arguments = parser.parse_args()

views = {name: pd.read_csv(arguments.folder / f"cll_{name}.csv", index_col=0).T for name in ("drugs", "mutations")}
views["mutations"] = views["mutations"].drop(columns="IGHV")  # the answer must not be a feature
status = pd.read_csv(arguments.folder / "cll_metadata.csv", index_col=0)["IGHV"].reindex(views["drugs"].index)
known, answers = status.notna().to_numpy(), status.dropna().to_numpy(str)

model = MFETCH()
methods = {
    "PCA": PCA().fit_transform,
    "MFETCH": model.fit_transform,
}
if arguments.mofa:
    sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
    from mofa_peer import mofa_factors

    methods["mofapy2"] = lambda views: mofa_factors(list(views.values()), 32, ["gaussian", "bernoulli"])

folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=4, random_state=0)
for name, method in methods.items():
    started = time.perf_counter()
    embedding = method(views)[known]  # every patient is embedded, and no label is seen
    seconds = time.perf_counter() - started
    classifier = GridSearchCV(LogisticRegression(max_iter=1000), {"C": [0.01, 0.1, 1]}, cv=3, scoring="neg_log_loss")
    linear = cross_val_score(classifier, embedding / embedding.std(), answers, cv=folds, scoring="accuracy").mean()
    splits = [[(embedding[rows], answers[rows]) for rows in split] for split in folds.split(embedding, answers)]
    few = sum(few_label_accuracy(*split) for split in splits) / len(splits)
    print(f"{name:<18} {seconds:5.1f} s   all labels {linear:.1%}   five labels a class {few:.1%}")

print("\nVariance explained by the first components:", model.variance_explained_.iloc[:, :4].round(3), sep="\n")
strongest = model.standardised_loadings_["mutations"].iloc[:, 0].abs().nlargest(3)
print("\nMutations that correlate most with the first:", strongest, sep="\n")
