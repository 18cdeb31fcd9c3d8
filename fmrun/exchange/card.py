"""What an export for diffusers has whatever its network: an index of its parts, and a model card."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from fmrun.files import atomic, write_json
from fmrun.model.model import Model


def write_index(out: Path, pipeline: str, parts: dict[str, Sequence[str | None]], version: str) -> None:
    """`parts` gives each one's library and class."""
    write_json(out / "model_index.json", {"_class_name": pipeline, "_diffusers_version": version, **parts})


def write_card(out: Path, model: Model, title: str, about: str, code: str, **metadata: Any) -> None:
    """Like any export, it names none of the user's files and quotes no caption."""
    spec = model.spec
    facts = {
        "Parameters": f"{model.cost.parameters:,}",
        "Rank of its adapters": spec.lora,
        "Samples": "x".join(map(str, model.modality.own_shape(spec.shape, model.device))),
        "Path": spec.interpolant["name"],
        "Target": spec.target,
        "Guidance that is baked in": None if spec.baked_guidance == 1 else spec.baked_guidance,
        "Id in fmrun": model.id,
        "Fine-tuned from the id": spec.parent,
    }
    rows = "".join(f"| {name} | {value} |\n" for name, value in facts.items() if value is not None)
    header = yaml.safe_dump({"library_name": "diffusers", **metadata}, sort_keys=False)
    with atomic(out / "README.md") as draft:
        draft.write_text(
            f"---\n{header}---\n\n# {title}\n\n{about}\n\n## Use\n\nIn this folder:\n\n```python\n{code}```\n\n"
            f"## Details\n\n| | |\n|---|---|\n{rows}\nExported by fmrun. The licences of any model that it was made "
            "from, and of its training data, may apply to it.\n",
            encoding="utf-8",
        )
