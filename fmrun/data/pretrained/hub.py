"""Pretrained models, by Hugging Face name or from a folder: safetensors only, and never their own code."""

import hashlib
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from fmrun.errors import UserError, import_extra, require

MODEL_FILES = r"[^.].*\.(safetensors(\.index\.json)?|model)|(config|vocab|merges|tokenizer.*|.*_tokens.*)\.(json|txt)"


def locate(model: str) -> str:
    """A folder's absolute path, which a checkpoint can use from anywhere, or else the name as given."""
    folder = Path(str(model)).expanduser()
    if folder.is_dir():
        return str(folder.resolve())
    require(
        not str(model).startswith(("/", ".", "~")),
        f"There is no model folder '{folder}'. Give a folder, or a name on Hugging Face.",
    )
    return str(model)


def checksums(model: str) -> dict[str, str]:
    """The SHA-256 of each file that decides what a model computes. Empty for one that is yet to be downloaded."""
    folder = Path(locate(model))
    if not folder.is_dir():
        hub = import_extra("huggingface_hub", "pretrained")
        config = hub.try_to_load_from_cache(model, "config.json")
        if not isinstance(config, str):
            return {}
        folder = Path(config).parent
    return {file.name: _checksum(file, file.stat().st_ctime_ns, file.stat().st_size) for file in files_of(folder)}


def files_of(folder: Path) -> list[Path]:
    """Its weights, its config and its tokenizer."""
    return sorted(file for file in folder.iterdir() if re.fullmatch(MODEL_FILES, file.name))


@lru_cache(maxsize=256)
def _checksum(file: Path, changed_at: int, size: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def require_unchanged(model: str, expected: Mapping[str, str] | None) -> None:
    """`expected` is None for a model of 0.1.0, which kept no checksums."""
    found = checksums(model) if expected else {}
    # Another version of a library may download other files of the same model, so only those in common are compared.
    common = sorted(found.keys() & (expected or {}).keys())
    changed = [name for name in common if expected and found[name] != expected[name]]
    weights = {name for name in expected or () if name.endswith(".safetensors")}  # a tokenizer has none
    if found and weights and weights.isdisjoint(common):
        changed.append("its weights")
    require(
        not changed,
        f"'{model}' has changed since training ({', '.join(changed)}), so the model would no longer draw what it "
        "learned. Put back the files that it was trained with.",
    )


@contextmanager
def loading(library: str, model: str, example: str) -> Iterator[Any]:
    """Yield `library` with its chatter off, and turn a failure to load `model` into a short message."""
    # Or transformers would ask a remote service to convert a model that has no safetensors.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "true")
    module = import_extra(library, "pretrained")
    logging = module.utils.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    import_extra("huggingface_hub.utils", "pretrained").enable_progress_bars()  # a download keeps its bar
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="huggingface_hub")  # about how diffusers calls it
            yield module
    except UserError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Couldn't load '{model}': {reason}\n"
            f"Give a folder or a Hugging Face name with safetensors weights, such as {example}."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def load_frozen(kind: Any, model: str, **options: object) -> Any:
    # Building a network draws initial weights, which must not disturb the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        network, report = kind.from_pretrained(model, use_safetensors=True, output_loading_info=True, **options)
    # The libraries fill missing weights with random numbers. Only BERT's pooler goes unused here.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"it has no weights for {missing[0]}")
    return network.float().eval().requires_grad_(False)
