# An imported DDPM's own schedule.
name: ddpm
_target_: fmrun.flow.interpolants.Tabulated
alphas_cumprod: ???
