"""A spec that an earlier release stored, in today's form."""

from typing import Any


def spec_from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    spec: dict[str, Any] = stored | {"defaults": 1}
    spec["modality"] = modality_from_codec(spec.pop("codec"), spec["shape"])
    if source := spec["source"] and dict(spec["source"]):
        source["modality"] = modality_from_codec(source.pop("codec"), spec["shape"])
        spec["source"] = source
    if nfe := spec.pop("distilled"):
        spec["objective"] = {"name": "fixed_steps", "nfe": nfe}
    spec["condition"] = dict(spec["condition"])
    spec["baked_guidance"] = spec["condition"].pop("guidance", None)
    spec["generation"] = int(spec["baked_guidance"] is not None)
    if spec["architecture"]["name"] == "mlp":
        spec["architecture"] = spec["architecture"] | {"shortcut": False}
    return spec


def modality_from_codec(codec: dict[str, Any], shape: list[int]) -> dict[str, Any]:
    if codec["name"] == "latent":
        scaling = {"name": "standardize", "mean": codec["mean"], "scale": codec["scale"]}
        return {"name": "vae", "model": codec["model"], "channels": codec["channels"], "codec": scaling}
    if codec["name"] == "pixels":
        return {"name": "pictures", "codec": codec}
    return {"name": "scaled" if codec["columns"] else "fields" if len(shape) == 3 else "points", "codec": codec}
