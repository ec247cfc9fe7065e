"""The terms on a real trainer: what they reach, and how they keep their own state."""

from itertools import combinations, permutations

import numpy as np
import ot
import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from made import make_views, picture_array
from manyview import InputError, data, losses
from manyview.core.contracts import Features, Job, Step
from manyview.core.optimizers import SGD, AdamW, Muon
from manyview.runs.building import build_trainer
from manyview.runs.recipe import Recipe

COCONET = ("complementarity", "cross_view", "consistency")
MFETCH = ("sample", "feature", "recovery")


def trainer_for(kind, recipe=None, **settings):
    recipe = Recipe.resolve(kind, None, recipe, {"precision": "float32", "batch_size": 16, **settings})
    source = picture_array(24) if kind == "images" else make_views(24, (12, 7, 30))[0]
    samples = data.read(kind, source, recipe.data)
    views, source = data.kind_named(kind).inputs.fit(samples, recipe.data, Job(0, torch.device("cpu")))
    return build_trainer(recipe, views, source, source.overview(), 0)


def first_step(trainer):
    generator = torch.Generator().manual_seed(0)
    batch = trainer.source.batch(trainer.schedule.index(0), generator)
    return Step(batch, trainer.encode(batch), generator)


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize(
    ("kind", "name"), [("images", name) for name in COCONET] + [("tables", name) for name in MFETCH]
)
def test_each_term_alone_gives_every_encoder_a_gradient(kind, name, recipe):
    trainer = trainer_for(kind, recipe)
    step = first_step(trainer)
    for features in step.features:
        features.high.retain_grad()
    trainer.terms[name](step).backward()
    assert len(trainer.encoders) == 3
    for encoder, features in zip(trainer.encoders, step.features, strict=True):
        assert features.high.grad.abs().max() > 0
        assert next(encoder.parameters()).grad.abs().max() > 0


def test_the_paper_recipe_of_mfetch_is_the_sum_over_ordered_pairs():
    trainer = trainer_for("tables", "paper")
    step = first_step(trainer)
    x, y, f = step.batch.inputs, step.high, trainer.terms["recovery"].decoders
    pairs = list(permutations(range(3), 2))
    assert_close(trainer.terms["sample"](step), sum(losses.info_nce(y[m], y[v], 0.1) for m, v in pairs))
    assert_close(trainer.terms["feature"](step), sum(losses.info_nce(y[m].T, y[v].T, 0.1) for m, v in pairs))
    assert_close(trainer.terms["recovery"](step), sum(losses.info_nce(x[m], y[v] @ f[m], 0.1) for m, v in pairs))


def test_the_f_step_lowers_recovery_and_leaves_the_projections_alone():
    trainer = trainer_for("tables", "paper")
    with torch.no_grad():
        step = first_step(trainer)
    term, projection = trainer.terms["recovery"], trainer.encoders[0].projection.clone()
    before = term(step)
    term.prepare(step)
    assert term(step) < before
    assert torch.equal(trainer.encoders[0].projection, projection)
    assert not list(term.joint_parameters())


def test_the_factor_uses_low_and_high_features_of_every_view():
    trainer = trainer_for("images")
    with torch.no_grad():
        step = first_step(trainer)
    term, factors = trainer.terms["complementarity"], []
    term.network.register_forward_hook(lambda module, inputs, output: factors.append(output))
    inputs = [part.requires_grad_() for features in step.features for part in features[:2]]
    value = term(step)
    assert_close(value, sum(losses.info_nce(h, factors[0], term.settings.temperature) for h in step.high))
    assert all(gradient.abs().max() > 0 for gradient in torch.autograd.grad(factors[0].square().sum(), inputs))


def test_the_critic_learns_to_raise_a_bounded_distance_that_pot_confirms():
    trainer = trainer_for("images")
    with torch.no_grad():
        step = first_step(trainer)
    term = trainer.terms["consistency"]
    before = term(step).item()
    for _ in range(30):
        term.prepare(step)
    after = term(step).item()
    slices = normalize(term.critic(step.high), dim=-1).detach().double().numpy()
    expected = sum(ot.sliced_wasserstein_distance(a, b, projections=np.eye(10)) for a, b in combinations(slices, 2))
    assert 1.5 * before < after <= 3 * 2
    assert after == pytest.approx(expected, rel=1e-4)


def test_the_bank_blends_the_batchs_rows_and_supplies_negatives():
    trainer = trainer_for("images", **{"cross_view.negatives": 100})
    with torch.no_grad():
        step = first_step(trainer)
    term, index = trainer.terms["cross_view"], step.batch.index
    before = term.bank.rows.clone()
    expected = losses.cross_view_nce(step.high, term.settings.temperature, before, index[:, None] == torch.arange(24))
    assert_close(term(step), expected)
    before[:, index] = normalize(0.5 * before[:, index] + 0.5 * step.high, dim=-1)
    assert_close(term.bank.rows, before)


def test_nnclr_swaps_an_anchor_for_its_nearest_other_sample():
    trainer = trainer_for("tables", "mfetch-nnclr")
    step, term = first_step(trainer), trainer.terms["nnclr"]
    term.prepare(step)
    unit = normalize(step.high, dim=-1)
    nearest = [view[(view @ view.T).fill_diagonal_(-9).argmax(1)] for view in unit]
    assert_close(term(step), sum(losses.info_nce(nearest[m], unit[v], 0.5) for m, v in permutations(range(3), 2)))


def test_the_loss_is_the_weighted_sum_of_the_terms():
    values, _ = trainer_for("images", "paper").step(0)
    expected = values["complementarity"] + 0.5 * values["cross_view"] + 1e-4 / 128 * values["consistency"]
    assert_close(values["loss"], expected)


@pytest.mark.parametrize("kind", ["images", "tables"])
def test_a_batch_depends_on_the_seed_and_step_alone(kind):
    first, second = trainer_for(kind), trainer_for(kind)
    second.step(3)
    assert_close(first_step(first).batch.inputs, first_step(second).batch.inputs, rtol=0, atol=0)


def test_the_224_px_paper_recipe_has_the_published_size():
    recipe = Recipe.resolve("images", recipe="paper")
    with torch.device("meta"):
        encoders = recipe.build_encoders([(3, 224, 224), (1, 224, 224), (2, 224, 224)])
        low, high = encoders[0](torch.empty(2, 3, 224, 224))[:2]
    assert (low.shape[1:], high.shape[1:]) == ((128, 6, 6), (128,))
    assert sum(weight.numel() for weight in encoders[0].parameters()) == pytest.approx(14.9e6, rel=0.01)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(AdamW, torch.optim.AdamW), (SGD, lambda *a, **k: torch.optim.SGD(*a, momentum=0.9, **k))]
)
def test_optimisers_equal_torchs(ours, theirs):
    first, second = (torch.linspace(-1, 2, 6).requires_grad_() for _ in range(2))
    mine, reference = ours([first], 0.1, 0.9, 0.05), theirs([second], lr=0.1, weight_decay=0.05)
    for _ in range(5):
        mine.minimise(first.pow(4).sum())
        second.pow(4).sum().backward()
        reference.step()
        reference.zero_grad()
    assert_close(first, second)


def test_muon_steps_downhill_about_equally_in_every_direction():
    torch.manual_seed(0)
    weight = normalize(torch.randn(8, 36)).view(8, 4, 3, 3).requires_grad_()
    before, gradient = weight.detach().clone(), torch.randn(8, 4, 3, 3) * torch.logspace(0, 1, 8)[:, None, None, None]
    Muon([weight], 0.1, 0.8, torch.float32).minimise((weight * gradient).sum())
    change = (weight.detach() - before).flatten(1) / 0.1
    assert (change * gradient.flatten(1)).sum() < 0
    assert all(0.6 < value < 1.3 for value in torch.linalg.svdvals(change))


@pytest.mark.parametrize("discrepancy", ["generalised_sliced", "sliced", "dual", "kl"])
def test_each_discrepancy_tells_shifted_views_from_equal_ones(discrepancy):
    trainer = trainer_for("images", discrepancy=discrepancy, critic_steps=40)
    step, term = first_step(trainer), trainer.terms["consistency"]
    low, high = (part.detach() for part in step.features[0][:2])
    equal, shifted = (
        Step(
            step.batch, [Features(low, high), Features(low, high.flip(0)), Features(low, high + shift)], step.generator
        )
        for shift in (0, 0.1)
    )
    term.prepare(shifted)
    assert abs(term(equal)) < 1e-4 < 0.02 < term(shifted)
    term(step).backward()
    assert all(next(encoder.parameters()).grad.abs().max() > 0 for encoder in trainer.encoders)


@pytest.mark.parametrize("frozen", ["extractor", "head", "term"])
def test_each_part_has_a_rate_of_its_own(frozen):
    trainer = trainer_for("images", **{f"{frozen}_rate": 1e-12, "warmup": 0, "optimizer": "sgd"})
    encoder = trainer.encoders[0]
    parts = {"extractor": encoder.extractor, "head": encoder.head, "term": trainer.terms["complementarity"]}
    before = {name: next(part.parameters()).clone() for name, part in parts.items()}
    trainer.step(0)
    assert [name for name, part in parts.items() if torch.allclose(next(part.parameters()), before[name])] == [frozen]


def test_any_method_takes_the_papers_settings():
    recipe = Recipe.resolve("images", "cmc", "paper-conv")
    assert (recipe.encoder_kind, recipe.encoder.head, recipe.training.optimizer) == ("alexnet", (128,), "sgd")
    assert [name for name, term in recipe.terms.items() if term.weight] == ["sample"]


@pytest.mark.parametrize(
    ("kind", "setting", "message"),
    [
        ("tables", "terms.local_global.weight", "feature maps"),
        ("images", "terms.supervised.weight", "two or more classes"),
        ("images", "terms.edge_adversary.weight", "needs a graph"),
        ("images", "terms.detector.weight", "finetune"),
    ],
)
def test_a_recipe_that_cannot_work_fails_before_training(kind, setting, message):
    with pytest.raises(InputError, match=message):
        trainer_for(kind, **{setting: 1})
