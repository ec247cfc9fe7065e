"""Two views of scikit-learn's digits: compare methods, then write a report."""

from sklearn.datasets import load_digits

import manyview

pixels, digits = load_digits(return_X_y=True)
views = {"top": pixels[:600, :32], "bottom": pixels[:600, 32:]}
results = manyview.compare(views, digits[:600], methods=["mfetch", "mcca"], settings={"n_components": 16})
print(results[["method", "linear_accuracy", "few_label_accuracy", "seconds"]])

model = manyview.MFETCH(16).fit(views)
print(model.search(views, 0, k=3, views=("top", "bottom")))  # bottoms that suit the first digit's top
model.report(views, digits[:600], out="digits.html")
