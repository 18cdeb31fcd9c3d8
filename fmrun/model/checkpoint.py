"""Stored models: checkpoints and exports. Both hold only tensors and plain values."""

import os
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fmrun.errors import UserError, require
from fmrun.files import atomic, digest, read_json, write_json
from fmrun.model.frozen import as_stored, beside, keep_beside, weights_checksum
from fmrun.model.migrations import spec_from_format_1
from fmrun.model.parts import with_parts_beside
from fmrun.model.spec import Spec
from fmrun.model.trust import refuse_code

FORMAT = 2
LAST = Path("checkpoints/last.ckpt")
BEST = Path("checkpoints/best.ckpt")
EXPORTED, EXPORTED_GUIDE = "model.safetensors", "guide.safetensors"
Weights = dict[str, Tensor]


class Profile(NamedTuple):
    """Of an EMA: up to `step`, the weights of step i count as i ** power."""

    step: int
    power: float


@dataclass(frozen=True)
class Checkpoint:
    spec: Spec
    weights: Weights  # the EMA, which is what gets sampled
    id: str  # ties evaluations and fitted solvers to these weights
    training: dict[str, Any] | None = None  # what else resuming needs
    early: Weights | None = None  # the run's first snapshot, for autoguidance
    profile: Profile | None = None

    @classmethod
    def of(cls, spec: Spec, weights: Weights, training: dict[str, Any] | None = None) -> Checkpoint:
        weights = on_host(weights)
        frozen = [spec.frozen.get("id") or spec.frozen["sha256"]] if spec.frozen else []
        return cls(spec, weights, digest(weights_checksum(weights), spec.interpolant, spec.target, *frozen), training)

    @property
    def header(self) -> dict[str, Any]:
        spec = asdict(self.spec) | {"frozen": as_stored(self.spec.frozen)}
        return {"fmrun_format": FORMAT, "id": self.id, "spec": spec}

    def save(self, path: Path) -> None:
        extras = {"training": self.training, "early": self.early, "profile": self.profile and list(self.profile)}
        keep_beside(self.spec.frozen, path)
        with atomic(path) as draft, draft.open("wb") as file:
            try:
                torch.save({**self.header, "ema": self.weights, **extras}, file)
            except RuntimeError as error:
                # torch buries a full disk under its own complaint about the unfinished archive.
                raise error.__context__ if isinstance(error.__context__, OSError) else error from None

    def export(self, folder: Path) -> None:
        from safetensors.torch import save

        write_json(folder / "config.json", self.header)
        keep_beside(self.spec.frozen, folder / EXPORTED)
        for name, weights in (EXPORTED_GUIDE, self.early), (EXPORTED, self.weights):
            if weights:
                with atomic(folder / name) as draft:
                    # safetensors refuses tied weights that share their memory.
                    draft.write_bytes(save({key: value.clone() for key, value in weights.items()}))

    @classmethod
    def load(cls, path: Path, trust: bool = False) -> Checkpoint:
        stored = read_export(path) if path.suffix == ".safetensors" else read_checkpoint(path)
        require(isinstance(stored, dict) and "fmrun_format" in stored, f"{path} is not an fmrun checkpoint.")
        require(
            stored["fmrun_format"] in (1, FORMAT),
            f"{path} has format {stored['fmrun_format']!r}, and this fmrun reads up to {FORMAT}. Upgrade fmrun.",
        )
        refuse_code(stored.get("spec"), path, trust)
        try:
            spec = spec_from_format_1(stored["spec"]) if stored["fmrun_format"] == 1 else stored["spec"]
            spec = with_parts_beside(spec, path) if path.suffix == ".safetensors" else spec
            spec = spec | {"frozen": beside(spec.get("frozen"), path)}
            extras = stored.get("training"), stored.get("early"), stored.get("profile") and Profile(*stored["profile"])
            checkpoint = cls(Spec(**spec), stored["ema"], stored["id"], *extras)
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is damaged: {error}.") from None
        require(str(checkpoint.id).isalnum(), f"{path} is damaged: its id is {checkpoint.id!r}.")
        return checkpoint


def on_host(weights: Weights) -> Weights:
    return {key: value.detach().cpu().contiguous() for key, value in weights.items()}


def snapshot_path(run: Path, step: int) -> Path:
    return (run / LAST).with_name(f"step-{step}.ckpt")


def locate(ckpt: str | os.PathLike[str], key: str = "ckpt") -> Path:
    """The file of weights that `ckpt=` means."""
    path = Path(ckpt).expanduser()
    require(path.exists(), f"{key}={str(ckpt)!r} doesn't exist. Give a run folder or a checkpoint file.")
    for candidate in (path, path / LAST, path / LAST.name, path / EXPORTED):
        if candidate.is_file():
            return candidate
    runs = sorted(found.parent.parent for found in path.glob(f"*/{LAST}"))
    raise UserError(f"{path} holds no checkpoint." + (f" Choose a run in it, such as {runs[0]}" if runs else ""))


def read_checkpoint(path: Path) -> Any:
    require(zipfile.is_zipfile(path), f"{path} is empty, cut off or not a checkpoint. Copy it again.")
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except OSError:
        raise
    except Exception:
        raise UserError(f"{path} is damaged, or holds code, which fmrun checkpoints never do.") from None


def read_export(path: Path) -> Any:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    guide = path.with_name(EXPORTED_GUIDE)
    require(path != guide, f"{path} is only the guide of the model beside it. Name its folder.")
    try:
        early = load_file(guide) if guide.exists() else None
        return {**read_json(path.with_name("config.json")), "ema": load_file(path), "early": early}
    except (FileNotFoundError, SafetensorError, ValueError, TypeError) as error:
        raise UserError(f"{path} is not a whole fmrun export: {error}.") from None
