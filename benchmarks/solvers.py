"""Each solver's error against a converged solve, from which `solver=auto` is chosen.

python -m benchmarks.solvers RUN...: a table per run. An imported DDPM is compared with diffusers' UniPC instead.
"""

import sys

import torch

import fmrun
from benchmarks.harness import header, row
from fmrun.hardware import keep_freed_memory
from fmrun.model.choice import AUTO, Method, fixed, multistep

SOLVERS = [{"name": "euler"}, {"name": "midpoint"}, multistep(1), multistep(2), multistep(3), multistep(2, False)]


def unipc(model, x, nfe):
    from diffusers import UniPCMultistepScheduler

    alphas = torch.tensor([1.0, *model.spec.interpolant["alphas_cumprod"]], dtype=torch.float64)
    scheduler = UniPCMultistepScheduler(len(alphas) - 1, trained_betas=(1 - alphas[1:] / alphas[:-1]).numpy())
    scheduler.set_timesteps(nfe)
    for t in scheduler.timesteps:
        x = scheduler.step(model.network.unet(x, t).sample, t, x).prev_sample
    return x


@torch.no_grad()
def compare(run):
    model = fmrun.load(run)
    ddpm = model.spec.interpolant["name"] == "ddpm"
    draws, flow, nfes = model.draws(seed=1), model.flow(), (5, 10, 20) if ddpm else (2, 4, 8, 16, 32)
    examples = range(8 if ddpm else min(512, model.batch_size // 2))
    truth = draws.solve(fixed(Method(multistep(3)), 100 if ddpm else 256, model.spec, flow).sampler, examples).x

    def errors(solve):
        return [float((solve(nfe) - truth).square().mean().sqrt()) for nfe in nfes]

    def errors_of(method):
        return errors(lambda nfe: draws.solve(fixed(method, nfe, model.spec, flow).sampler, examples).x)

    header(f"{run}: RMS error", *(f"{nfe} NFE" for nfe in nfes))
    row("auto", *errors_of(AUTO))
    if any(model.choose(AUTO, nfe).fitted for nfe in nfes):
        row("auto, after tune", *errors(lambda nfe: draws.solve(model.choose(AUTO, nfe).sampler, examples).x))
    if ddpm:
        row("UniPC", *errors(lambda nfe: unipc(model, draws.starts(examples).to(model.device), nfe)))
        return
    for straighten in (False, True) if model.spec.interpolant["name"] != "linear" and flow.converts else (False,):
        for solver in SOLVERS:
            method = Method(solver, straighten=straighten)
            row(fixed(method, 2, model.spec, flow).description, *errors_of(method))


if __name__ == "__main__":
    keep_freed_memory()
    for name in sys.argv[1:]:
        compare(name)
