"""Each solver's error against a converged solve, from which `solver=auto` is chosen.

python -m benchmarks.solvers RUN...: a table per run. An imported DDPM is compared with diffusers' UniPC instead.
"""

import sys
from dataclasses import replace

import torch

import fmrun
from benchmarks.harness import header, row
from fmrun.flow.choice import SolverRequest, is_curved, multistep
from fmrun.hardware import keep_freed_memory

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
    pipeline, nfes = model.pipeline(seed=1), (5, 10, 20) if ddpm else (2, 4, 8, 16, 32)
    examples = range(8 if ddpm else min(512, model.cost.batch_size // 2))
    truth = pipeline.solve(model.sampler(SolverRequest(multistep(3), 100 if ddpm else 256)), examples).end

    def errors(solve):
        return [float((solve(nfe) - truth).square().mean().sqrt()) for nfe in nfes]

    def errors_of(request, use_fitted=False):
        samplers = {nfe: model.sampler(replace(request, nfe=nfe), use_fitted=use_fitted) for nfe in nfes}
        return errors(lambda nfe: pipeline.solve(samplers[nfe], examples).end)

    header(f"{run}: RMS error", *(f"{nfe} NFE" for nfe in nfes))
    row("auto", *errors_of(SolverRequest()))
    if any(model.sampler(SolverRequest(nfe=nfe)).is_fitted for nfe in nfes):
        row("auto, after tune", *errors_of(SolverRequest(), use_fitted=True))
    if ddpm:
        row("UniPC", *errors(lambda nfe: unipc(model, pipeline.starts(examples).to(model.device), nfe)))
        return
    for straighten in (False, True) if is_curved(model.flow()) else (False,):
        for solver in SOLVERS:
            request = SolverRequest(solver, 2, straighten=straighten)
            row(model.sampler(request).description, *errors_of(request))


if __name__ == "__main__":
    keep_freed_memory()
    for name in sys.argv[1:]:
        compare(name)
