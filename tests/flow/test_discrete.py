"""Discrete flows on a table of pairs of tokens, whose posterior is known exactly."""

from itertools import product

import pytest
import torch
import torch.nn.functional as F
from flow_matching.loss import MixturePathGeneralizedKL
from flow_matching.path import MixtureDiscreteProbPath
from flow_matching.path.scheduler import PolynomialConvexScheduler
from flow_matching.solver import MixtureDiscreteEulerSolver

from fmrun.flow.discrete import END, MASK, Masked, Uniform, draw, generalised_kl, one_hot
from fmrun.flow.grids import shifted_grid

TABLE = torch.tensor([[0.30, 0.02, 0.03], [0.05, 0.25, 0.01], [0.02, 0.12, 0.20]])
JOINT = F.pad(TABLE, (1, 0, 1, 0))  # neither position is ever an end
TOKENS, N = 4, 20_000
ALLOWED = (torch.arange(TOKENS) != END)[None, :, None].expand(1, TOKENS, 2)
PAIRS = torch.tensor(list(product([1, 2, 3], repeat=2)))
THEIR_PATH = MixtureDiscreteProbPath(PolynomialConvexScheduler(n=1.0))
PATHS = pytest.mark.parametrize("path", [Masked(), Uniform()], ids=["masked", "uniform"])


def evidence(x, t, path):
    """p(x_t | x1) for each x1, up to a factor."""
    if path == Masked():
        return (one_hot(x, TOKENS) | (x == MASK)[:, None]).float()
    return t[:, None, None] * one_hot(x, TOKENS) + (1 - t[:, None, None]) / TOKENS


def exact(path):
    """What a perfect network gives: each token's posterior from the other position alone."""

    def predict(x, t):
        first, second = evidence(x, t, path).unbind(2)
        return torch.stack([second @ JOINT.T, first @ JOINT], 2).clamp(min=1e-30).log()

    return predict


def random(n):
    return lambda step: torch.rand(n, 2, 2)


def frequencies(x):
    return torch.bincount(TOKENS * x[:, 0] + x[:, 1], minlength=TOKENS**2).view(TOKENS, TOKENS) / len(x)


def sampled(path, steps, allowed=ALLOWED):
    return frequencies(list(path.states(exact(path), shifted_grid(steps), allowed, random(N)))[-1])


@pytest.mark.parametrize(("path", "steps"), [(Masked(), 2), (Masked(), 7), (Uniform(), 64)])
def test_enough_steps_give_the_joint(path, steps):
    assert (sampled(path, steps) - JOINT).abs().max() < 0.012


@PATHS
def test_one_step_gives_the_product_of_the_marginals(path):
    assert (sampled(path, 1) - JOINT.sum(1, keepdim=True) * JOINT.sum(0)).abs().max() < 0.012


def test_correctors_mend_what_an_early_step_got_wrong():
    def blind_at_first(x, t):
        return exact(Masked())(x, t) * (t > 0)[:, None, None]

    plain, corrected = (
        frequencies(list(Masked().states(blind_at_first, shifted_grid(steps), ALLOWED, random(N)))[-1])
        for steps in (2, 12)
    )
    assert (corrected - JOINT).abs().max() < 0.012 and (plain - JOINT).abs().max() > 0.025


def test_a_gap_is_drawn_from_the_conditional():
    allowed = ALLOWED.clone()
    allowed[0, :, 1] = torch.arange(TOKENS) == 2
    assert (sampled(Masked(), 2, allowed)[:, 2] - JOINT[:, 2] / JOINT[:, 2].sum()).abs().max() < 0.012


def test_nothing_follows_an_end():
    def careless(x, t):
        return torch.zeros(len(x), 3, 5)

    allowed = torch.ones(1, 3, 5, dtype=torch.bool)
    *_, x = Masked().states(careless, shifted_grid(5), allowed, lambda step: torch.rand(500, 2, 5))
    assert torch.equal(x == END, (x == END).cumsum(1) > 0) and len((x == END).sum(1).unique()) == 6


def test_impossible_tokens_are_never_drawn():
    logits = torch.tensor([-1e4, 0, 0, -1e4])[None, :, None].log_softmax(1)
    assert draw(logits.expand(2, 4, 1), torch.tensor([[0.0], [1.0]])).tolist() == [[1], [2]]


def test_the_masked_bound_of_an_exact_model_is_the_truth():
    found = Masked().log_likelihood(exact(Masked()), PAIRS, ALLOWED, random(9))
    torch.testing.assert_close(found.float(), TABLE.flatten().log())


def test_the_uniform_bound_is_below_the_truth_and_near_it():
    x1 = PAIRS.repeat(500, 1)
    found = Uniform().log_likelihood(exact(Uniform()), x1, ALLOWED, random(len(x1))).view(500, 9).mean(0)
    gaps = TABLE.flatten().log() - found
    assert gaps.min() > -0.05 and gaps @ TABLE.flatten().double() < 0.6


@PATHS
def test_paths_and_the_loss_agree_with_the_flow_matching_package(path):
    x1, t = PAIRS[torch.multinomial(TABLE.flatten(), N, True)], torch.rand(N) * 0.999
    x0 = torch.full_like(x1, MASK) if path == Masked() else torch.randint(TOKENS, x1.shape)
    theirs, ours = THEIR_PATH.sample(x0, x1, t).x_t, path.noised(x1, t, torch.rand(N, 2, 2), TOKENS)
    log_posterior = path.log_posterior(exact(path), theirs, t, ALLOWED)
    if path == Uniform():
        assert (frequencies(ours) - frequencies(theirs)).abs().max() < 0.015
        assert ((ours == x1).float() - (theirs == x1).float()).mean().abs() < 0.015
        divergence = MixturePathGeneralizedKL(THEIR_PATH, "none")(log_posterior.mT, x1, theirs, t)
        torch.testing.assert_close(generalised_kl(log_posterior, theirs, x1, t), divergence, atol=1e-3, rtol=1e-3)
    else:  # their mask is a token of its own, and they reveal each position independently
        logits = torch.where((theirs == MASK)[:, None], log_posterior, 1e4 * one_hot(theirs, TOKENS))
        logits = F.pad(logits.mT, (0, 1), value=-1e4)
        divergence = MixturePathGeneralizedKL(THEIR_PATH)(logits, x1, theirs % (TOKENS + 1), t)
        bound = path.log_likelihood(exact(path), x1, ALLOWED, random(N)).mean()
        assert -bound.item() / 2 == pytest.approx(divergence.item(), rel=0.04)
        loss = path.loss(path.log_posterior(exact(path), ours, t, ALLOWED), ours, x1).mean()
        # A third of their examples have nothing masked, and none of ours.
        assert loss.item() * 2 / 3 == pytest.approx(F.cross_entropy(logits.mT, x1).item(), rel=0.03)


def test_a_few_uniform_steps_agree_with_the_flow_matching_package():
    def posterior(x, t):
        return Uniform().log_posterior(exact(Uniform()), x, t, ALLOWED).exp().mT

    solver = MixtureDiscreteEulerSolver(posterior, THEIR_PATH, TOKENS)
    theirs = frequencies(solver.sample(torch.randint(TOKENS, (N, 2)), None, time_grid=torch.linspace(0, 1, 4)))
    assert (sampled(Uniform(), 3) - theirs).abs().max() < 0.015 < (theirs - JOINT).abs().max()
