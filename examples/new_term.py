"""A term from outside the package: VICReg's variance hinge, added to CoCoNet on scikit-learn's digits."""

from sklearn.datasets import load_digits

import manyview


class SpreadSettings(manyview.TermSettings):
    least: float = 0.1


class Spread(manyview.Term):
    def forward(self, step):
        """`step.high` is (views, samples, width)."""
        return (self.settings.least - step.high.std(1)).relu().mean()


manyview.register_term("spread", Spread, SpreadSettings)
settings = {"terms.spread.weight": 10, "terms.spread.least": 0.09, "training.steps": 20}
model = manyview.CoCoNet(settings=settings).fit(load_digits().images[:300] / 16)
print(model.history_[["step", "spread"]])
model.save("spread-run")  # it opens and embeds without this file
