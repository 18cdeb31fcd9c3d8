"""The mathematics, in plain torch. The source x0 is at t=0, the data x1 at t=1, and arguments are (x, t, cond)."""

from fmrun.flow.couplings import ExactTransport, Independent, Sinkhorn
from fmrun.flow.flow import Flow
from fmrun.flow.grids import logsnr_grid, shifted_grid
from fmrun.flow.guidance import Autoguidance, ClassifierFree, Guide, Guided
from fmrun.flow.interpolants import Bridge, Custom, Interpolant, Linear, Trigonometric, VariancePreserving
from fmrun.flow.likelihood import log_likelihood
from fmrun.flow.mixture import Mixture
from fmrun.flow.sampler import FlowField, Sampler
from fmrun.flow.solvers import DormandPrince, EulerMaruyama, Multistep, RungeKutta, euler, heun, midpoint, rk4
from fmrun.flow.times import LogitNormal, Uniform, UShaped

__all__ = [
    "Autoguidance",
    "Bridge",
    "ClassifierFree",
    "Custom",
    "DormandPrince",
    "EulerMaruyama",
    "ExactTransport",
    "Flow",
    "FlowField",
    "Guide",
    "Guided",
    "Independent",
    "Interpolant",
    "Linear",
    "LogitNormal",
    "Mixture",
    "Multistep",
    "RungeKutta",
    "Sampler",
    "Sinkhorn",
    "Trigonometric",
    "UShaped",
    "Uniform",
    "VariancePreserving",
    "euler",
    "heun",
    "log_likelihood",
    "logsnr_grid",
    "midpoint",
    "rk4",
    "shifted_grid",
]
