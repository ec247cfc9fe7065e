"""Each loss against a literal, slow transcription of its formula, or against another library."""

from itertools import permutations

import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightly import loss as lightly
from torch.testing import assert_close

from formulas import T, assert_same_value_and_gradient, literal_cross_view, literal_nce, random
from manyview import losses


def test_info_nce():
    assert_same_value_and_gradient(
        lambda a, b: losses.info_nce(a, b, T), literal_nce, random(6, 4), random(6, 4, seed=1)
    )


def test_info_nce_with_a_bank_leaves_out_the_anchors_own_row():
    bank, own = random(5, 4, seed=2), torch.eye(6, 5, dtype=torch.bool)
    assert_same_value_and_gradient(
        lambda a, b: losses.info_nce(a, b, T, bank, own),
        lambda a, b: literal_nce(a, b, lambda i: list(bank[~own[i]])),
        random(6, 4),
        random(6, 4, seed=1),
    )


def test_feature_nce_contrasts_columns():
    assert_same_value_and_gradient(
        lambda a, b: losses.feature_nce(a, b, T), lambda a, b: literal_nce(a.T, b.T), random(6, 4), random(6, 4, seed=1)
    )


def test_recovery_nce_equals_forming_the_recovered_view():
    assert_same_value_and_gradient(
        lambda x, y, f: losses.recovery_nce(x, y, f, T),
        lambda x, y, f: literal_nce(x, y @ f),
        random(6, 9),
        random(6, 3, seed=1),
        random(3, 9, seed=2),
    )


def test_cross_view_nce_is_equation_6():
    assert_same_value_and_gradient(lambda h: losses.cross_view_nce(h, T), literal_cross_view, random(3, 5, 4))


def test_cross_view_nce_with_a_bank():
    bank, own = random(3, 4, 4, seed=1), torch.eye(5, 4, dtype=torch.bool)
    assert_same_value_and_gradient(
        lambda h: losses.cross_view_nce(h, T, bank, own),
        lambda h: literal_cross_view(h, lambda i: list(bank[:, ~own[i]].flatten(0, 1))),
        random(3, 5, 4),
    )


def test_barlow_twins():
    def literal(a, b):
        c = torch.corrcoef(torch.cat([a, b], dim=1).T)[:4, 4:]
        return sum((1 - c[i, i]) ** 2 if i == j else 0.1 * c[i, j] ** 2 for i in range(4) for j in range(4))

    assert_same_value_and_gradient(
        lambda a, b: losses.barlow_twins(a, b, 0.1), literal, random(8, 4), random(8, 4, seed=1)
    )


@pytest.mark.parametrize("p", [1, 2, 3])
def test_sliced_wasserstein_equals_pot(p):
    first, second = random(40, 6), 2 * random(40, 6, seed=1) + 1
    directions = torch.nn.functional.normalize(random(6, 10, seed=2), dim=0)
    expected = ot.sliced_wasserstein_distance(first.numpy(), second.numpy(), p=p, projections=directions.numpy())
    assert float(losses.sliced_wasserstein(first, second, directions, p)) == pytest.approx(expected)


def test_equal_distributions_have_no_distance_and_a_finite_gradient():
    first = random(10, 3).float().requires_grad_()
    distance = losses.sliced_wasserstein(first, first.detach().flip(0))
    distance.backward()
    assert distance < 1e-9
    assert first.grad.isfinite().all()


@given(st.integers(2, 12), st.integers(2, 6), st.integers(0, 1000), st.floats(0.01, 100))
def test_sample_order_and_units_change_no_contrastive_loss(size, width, seed, unit):
    views, decoder = random(2, size, width, seed=seed), random(width, width, seed=seed + 1)
    changed = unit * views[:, torch.randperm(size, generator=torch.Generator().manual_seed(seed))]
    for loss in (
        lambda h: losses.info_nce(*h, T),
        lambda h: losses.feature_nce(*h, T),
        lambda h: losses.recovery_nce(*h, decoder, T),
        lambda h: losses.cross_view_nce(h, T),
    ):
        assert_close(loss(changed), loss(views))


def test_losses_equal_lightlys():
    first, second = random(16, 8).float(), random(16, 8, seed=1).float()
    both = torch.stack([first, second])
    assert_close(losses.cross_view_nce(both, T) / 2, lightly.NTXentLoss(T)(first, second))
    assert_close(losses.barlow_twins(first, second), lightly.BarlowTwinsLoss()(first, second), rtol=1e-4, atol=0)
    scores = torch.nn.functional.normalize(random(3, 16, 8).float(), dim=-1)
    assert_close(losses.swav(scores), lightly.SwaVLoss()(list(scores), []).squeeze())


def test_local_global_jsd():
    owners, softplus = torch.tensor([0, 0, 1, 2, 2]), torch.nn.functional.softplus

    def literal(parts, wholes):
        pairs = [(part @ whole, owners[i] == j) for i, part in enumerate(parts) for j, whole in enumerate(wholes)]
        own, other = (torch.stack([s for s, same in pairs if same == wanted]) for wanted in (True, False))
        return softplus(-own).mean() + softplus(other).mean()

    assert_same_value_and_gradient(
        lambda parts, wholes: losses.local_global_jsd(parts, wholes, owners),
        literal,
        random(5, 4),
        random(3, 4, seed=1),
    )


def test_gaussian_kl_equals_torchs():
    def literal(first, second):
        p, q = (torch.distributions.Normal(view.mean(0), view.std(0, correction=0)) for view in (first, second))
        return (torch.distributions.kl_divergence(p, q) + torch.distributions.kl_divergence(q, p)).mean() / 2

    assert_same_value_and_gradient(losses.gaussian_kl, literal, random(20, 3), 2 * random(20, 3, seed=1) + 1)


def test_gradient_penalty():
    first, second, blend = random(6, 3), random(6, 3, seed=1), random(6, 1, seed=2).sigmoid()
    expected = (2 * ((1 - blend) * first + blend * second).norm(dim=1) - 1).square().mean()
    assert_close(losses.gradient_penalty(lambda rows: rows.square().sum(1), first, second, blend), expected)


def test_the_penalty_reaches_the_critics_weights():
    first, blend = random(6, 3), random(6, 1, seed=2).sigmoid()
    assert_same_value_and_gradient(
        lambda weights: losses.gradient_penalty(lambda rows: rows @ weights, first, -first, blend),
        lambda weights: (weights.norm() - 1).square(),
        random(3, seed=1),
    )


def test_sliced_wasserstein_moves_both_sides_towards_the_best_matching():
    def literal(first, second):
        costs = (
            torch.stack([(a - b[list(order)]).square().mean() for order in permutations(range(4))])
            for a, b in zip(first.T, second.T, strict=True)
        )
        return torch.stack([cost.min() for cost in costs]).mean().sqrt()

    assert_same_value_and_gradient(losses.sliced_wasserstein, literal, random(4, 3), random(4, 3, seed=1))


def test_the_floor_is_a_fixed_least_length_for_a_column():
    def literal(first, second):
        a, b = (
            [column / max(column.norm(), 0.5 * view.norm(dim=0).max().item()) for column in view.T]
            for view in (first, second)
        )
        return (
            -sum(torch.log((a[k] @ b[k] / T).exp() / sum((a[k] @ other / T).exp() for other in b)) for k in range(3))
            / 3
        )

    uneven = torch.tensor([1, 0.9, 0.01])
    assert_same_value_and_gradient(
        lambda a, b: losses.feature_nce(a, b, T, 0.5), literal, random(6, 3) * uneven, random(6, 3, seed=1) * uneven
    )


def test_swavs_assignments_pass_no_gradient():
    assert_same_value_and_gradient(
        losses.swav,
        lambda scores: lightly.SwaVLoss()(list(scores.float()), []).squeeze().double(),
        0.3 * random(3, 16, 8),
        tolerance=1e-4,
    )
