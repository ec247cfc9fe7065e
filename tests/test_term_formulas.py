"""Each term against its formula, in value and in its gradient for the features."""

from itertools import permutations

import torch
from torch.nn.functional import avg_pool2d, normalize, softplus

from formulas import T, assert_same_value_and_gradient, literal_nce, random
from manyview import losses
from manyview.core.contracts import UNLABELLED, Batch, Features, Layout, Step
from manyview.core.randomness import seeded
from manyview.core.settings import plugin

VIEWS, SIZE, WIDTH = 3, 6, 4
PAIRS = list(permutations(range(VIEWS), 2))
ROWS, PICTURES = random(VIEWS, SIZE, 5, seed=5), random(VIEWS, SIZE, 1, 8, 8, seed=6)


def term_of(name, inputs=ROWS, low=(2,), paired=False, classes=None, ragged=(), **settings):
    module = plugin("manyview.nn.terms", name, "term")
    settings |= {"temperature": T} if "temperature" in module.Settings.__struct_fields__ else {}
    layout = Layout(SIZE, [inputs.shape[2:]] * VIEWS, [low] * VIEWS, WIDTH, paired, classes, ragged=ragged)
    with seeded(0):
        return module.TERM(module.Settings(**settings), layout).double()


def step_of(low, high, inputs=ROWS, index=None):
    batch = Batch(list(inputs), torch.arange(SIZE) if index is None else index)
    return Step(batch, list(map(Features, low, high)), torch.Generator().manual_seed(0), torch.float64)


def check(term, literal, inputs=ROWS, low=(2,), index=None):
    """`literal` takes the low and high features. Adding zeros gives both a gradient, used or not."""
    assert_same_value_and_gradient(
        lambda z, h: term(step_of(z, h, inputs, index)) + 0 * (z.sum() + h.sum()),
        lambda z, h: literal(z, h) + 0 * (z.sum() + h.sum()),
        random(VIEWS, SIZE, *low, seed=1),
        random(VIEWS, SIZE, WIDTH) * torch.tensor([1, 1, 1, 0.01]),
    )


def test_terms_over_ordered_pairs_of_views():
    check(term_of("sample"), lambda z, h: sum(literal_nce(h[m], h[v]) for m, v in PAIRS))
    check(term_of("feature"), lambda z, h: sum(losses.feature_nce(h[m], h[v], T, 0.1) for m, v in PAIRS))
    check(term_of("barlow_twins"), lambda z, h: sum(losses.barlow_twins(h[m], h[v]) for m, v in PAIRS))


def test_a_view_against_the_rest_and_a_sample_against_its_neighbour():
    check(
        term_of("sample", between="rest"),
        lambda z, h: sum(literal_nce(h[m], h[m - 1] + h[m - 2]) for m in range(3)) / 3,
    )
    check(term_of("sample", paired=True, between="fused"), lambda z, h: literal_nce(h.sum(0)[:3], h.sum(0)[3:]))


def test_recovery_holds_its_least_squares_decoder_fixed():
    def decoder(codes, inputs):
        return (
            (codes.T @ codes + 0.01 * codes.square().sum() / WIDTH * torch.eye(WIDTH, dtype=codes.dtype)).inverse()
            @ codes.T
            @ inputs
        )

    check(
        term_of("recovery", solver="least_squares"),
        lambda z, h: sum(literal_nce(ROWS[m], h[v] @ decoder(h[v].detach(), ROWS[m])) for m, v in PAIRS),
    )


def test_complementarity_with_its_bank():
    term = term_of("complementarity", negatives=SIZE, momentum=1.0)
    bank = term.bank.rows.clone()

    def literal(z, h):
        factor = term.network(torch.cat([*z, *(h * WIDTH**0.5)], dim=1))
        return sum(literal_nce(view, factor, lambda i: [*bank[:i], *bank[i + 1 :]]) for view in h)

    check(term, literal)


def test_swav_trains_its_prototypes():
    term = term_of("swav")
    check(term, lambda z, h: losses.swav(normalize(h, dim=-1) @ normalize(term.prototypes).T, T))
    term(step_of(ROWS, random(VIEWS, SIZE, WIDTH))).backward()
    assert term.prototypes.grad.abs().max() > 0


def test_each_position_of_a_map_belongs_to_its_own_sample():
    term = term_of("local_global", PICTURES, (3, 2, 2))

    def of_view(network, maps, wholes):
        scores = network(maps.permute(0, 2, 3, 1).reshape(-1, 3)).view(SIZE, 4, WIDTH) @ wholes.T
        own = torch.eye(SIZE, dtype=torch.bool)[:, None].expand_as(scores)
        return softplus(-scores[own]).mean() + softplus(scores[~own]).mean()

    check(term, lambda z, h: sum(map(of_view, term.networks, z, h)), PICTURES, (3, 2, 2))


def test_split_brain_predicts_only_the_other_views():
    maps, rows = term_of("split_brain", PICTURES, (3, 2, 2), detail=1), term_of("split_brain")

    def others(inputs, view):
        return [other for number, other in enumerate(inputs) if number != view]

    def of_maps(view, low):
        return (
            (
                maps.decoders[view](low.movedim(1, -1)).movedim(-1, 1)
                - avg_pool2d(torch.cat(others(PICTURES, view), 1), 4)
            )
            .square()
            .mean()
        )

    def of_rows(view, low):
        pairs = zip(rows.decoders[view](low).split(5, dim=1), others(ROWS, view), strict=True)
        return sum(
            (guess - truth).square().mean() / (truth.var(0, correction=0).mean() + 1e-6) for guess, truth in pairs
        )

    check(maps, lambda z, h: sum(map(of_maps, range(VIEWS), z)), PICTURES, (3, 2, 2))
    check(rows, lambda z, h: sum(map(of_rows, range(VIEWS), z)))


def test_the_classifier_averages_over_the_samples_that_have_labels():
    classes, index = torch.tensor([0, 1, UNLABELLED, 2, 2, UNLABELLED]), torch.tensor([3, 0, 5, 1, 2, 4])
    term = term_of("supervised", classes=classes)

    def literal(z, h):
        chances = term.classifier(torch.cat(list(h * WIDTH**0.5), dim=1)).softmax(1)
        return -sum(chances[row, classes[sample]].log() for row, sample in enumerate(index) if classes[sample] >= 0) / 4

    check(term, literal, index=index)


def test_only_its_own_step_trains_the_dual_critic_whose_slope_stays_near_one():
    term = term_of("consistency", discrepancy="dual", critic_steps=150, critic_rate=0.01, hidden=(8,)).float()
    high = 0.1 * random(VIEWS, SIZE, WIDTH).float() + 0.2 * torch.arange(VIEWS)[:, None, None]
    term.prepare(step_of(ROWS, high))
    points = high[0].clone().requires_grad_()
    (slopes,) = torch.autograd.grad(term.critic(points)[:, 0].sum(), points)
    assert 0.7 < slopes.norm(dim=1).mean() < 1.4
    assert not list(term.joint_parameters())
