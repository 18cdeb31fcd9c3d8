"""Paths and a mixture, with their exact field restated independently of fmrun."""

import torch

from fmrun.flow import Bridge, Custom, Linear, Mixture, Trigonometric, VariancePreserving

PATHS = {
    "linear": Linear(),
    "sigma_min": Linear(0.01),
    "trig": Trigonometric(),
    "vp": VariancePreserving(),
    "cosine": VariancePreserving("cosine"),
    "bridge": Bridge(0.5),
    "custom": Custom("1 - t^2", "t", "0.3 * sin(pi * t)"),
}
TARGETS = ["velocity", "data", "noise", "score"]


def double(value):
    return torch.tensor(value, dtype=torch.float64)


MIXTURE = Mixture(double([0.3, 0.7]), double([[-1.0, 0.5], [1.0, -0.2]]), double([0.4, 0.6]))


def components(path, t):
    a, b, g = path.coefficients(t)
    variance = a**2 + g**2 + b**2 * MIXTURE.deviations**2
    normal = torch.distributions.Normal(b * MIXTURE.means, variance.sqrt()[:, None])
    return torch.distributions.Independent(normal, 1), variance


def density(path, x, t):
    return (MIXTURE.weights * components(path, t)[0].log_prob(x[:, None]).exp()).sum(1)


def velocity(path, x, t):
    (a, b, g), (da, db, dg) = path.coefficients(t), path.rates(t)
    normals, variance = components(path, t)
    posterior = (MIXTURE.weights.log() + normals.log_prob(x[:, None])).softmax(1)
    slope = (a * da + g * dg + b * db * MIXTURE.deviations**2) / variance
    each = db * MIXTURE.means + slope[:, None] * (x[:, None] - b * MIXTURE.means)
    return (posterior[..., None] * each).sum(1)
