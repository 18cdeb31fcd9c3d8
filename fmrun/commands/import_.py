"""fmrun import: a diffusers DDPM is a flow on a variance-preserving path."""

from pathlib import Path
from typing import Any

from fmrun.data.codecs import Pixels
from fmrun.data.pretrained.hub import load_frozen, loading, locate
from fmrun.errors import require
from fmrun.model.checkpoint import LAST, Checkpoint
from fmrun.model.data import read
from fmrun.model.model import Model
from fmrun.model.preview import preview
from fmrun.model.spec import Spec
from fmrun.runs.folder import suggest
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.settings.files import ImportSettings
from fmrun.training.curves import write_rows

PIPELINES = ("DDPMPipeline", "DDIMPipeline", "PNDMPipeline")
SCHEDULERS = ("DDPMScheduler", "DDIMScheduler", "PNDMScheduler")
# Per root of a value: photographs in [-1, 1] have a deviation of 0.5, with 30% of the variance on one axis.
PHOTOGRAPH_SPREAD = 0.27
TARGETS: dict[str, Any] = {"epsilon": "noise", "v_prediction": "v", "sample": "data"}


class Import(Stage):
    outcome: Model

    def __init__(self, settings: ImportSettings, context: Context) -> None:
        self.settings, self.world, self.input = settings, context.world, None
        unet, scheduler = download(settings.model)
        config = {key: value for key, value in unet.config.items() if not key.startswith("_")}
        size, channels = config["sample_size"], config["in_channels"]
        require(size, f"model={settings.model!r} doesn't state its sample_size.")
        height, width = (size, size) if isinstance(size, int) else size
        dataset = context.job.shared.dataset
        data = read("dataset", dataset) if dataset else None
        spec = Spec(
            shape=[channels, height, width],
            architecture={"name": "diffusers", "config": config, "train_steps": len(scheduler.alphas_cumprod)},
            interpolant={"name": "ddpm", "alphas_cumprod": scheduler.alphas_cumprod.tolist()},
            target=TARGETS[scheduler.config.prediction_type],
            gaussian=True,
            variances=None,
            modality={"name": "pictures", "codec": Pixels([127.5], [127.5], (height, width, channels)).state()},
            spread=round(PHOTOGRAPH_SPREAD * (channels * height * width) ** 0.5, 1),
            dataset=dataset,
        )
        network: Any = spec.build_network()
        network.unet.load_state_dict(unet.state_dict())
        self.outcome = Model(spec, network.to(self.world.device).eval(), self.world.device, given_data=data)

    def run(self, out: Path, tracker: Tracker) -> Result:
        def write() -> None:
            Checkpoint.of(self.outcome.spec, self.outcome.network.state_dict()).save(out / LAST)
            write_rows(out / "metrics.csv", [])
            preview(self.outcome, out / "samples.png")

        self.world.once(write)
        tracker.picture(out / "samples.png")
        return Result(self.outcome.reloaded(out), suggestions=[suggest("sample", "ckpt", out, "nfe=10")])


def download(name: str) -> tuple[Any, Any]:
    """The U-Net and its scheduler, from a pipeline with or without subfolders."""
    model = locate(name)

    def supported(condition: object, what: str) -> None:
        require(condition, f"model={name!r} {what}. Only unconditional DDPMs on pixels can be imported.")

    with loading("diffusers", model, "google/ddpm-cifar10-32") as diffusers:
        index = diffusers.DiffusionPipeline.load_config(model)
        supported(index.get("_class_name") in PIPELINES, f"is a {index.get('_class_name')}")
        try:
            config, folders = (diffusers.UNet2DModel.load_config(model, subfolder="unet"), ("unet", "scheduler"))
        except OSError:
            config, folders = diffusers.UNet2DModel.load_config(model), ("", "")
        schedule = diffusers.DDPMScheduler.load_config(model, subfolder=folders[1] or None)
        supported(config.get("_class_name") == "UNet2DModel", f"holds a {config.get('_class_name')}")
        supported(schedule.get("_class_name") in SCHEDULERS, f"uses a {schedule.get('_class_name')}")
        supported(not (config.get("num_class_embeds") or config.get("class_embed_type")), "takes class labels")
        supported(config.get("time_embedding_type", "positional") == "positional", "has no continuous time")
        supported(config.get("in_channels") == config.get("out_channels"), "also predicts a variance")
        scheduler = diffusers.DDPMScheduler.from_config(schedule)
        supported(scheduler.config.prediction_type in TARGETS, f"predicts {scheduler.config.prediction_type}")
        unet = load_frozen(diffusers.UNet2DModel, model, subfolder=folders[0] or None, low_cpu_mem_usage=False)
    return unet, scheduler


plan = Import
