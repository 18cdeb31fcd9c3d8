"""Pretrained models, by Hugging Face name or from a folder: safetensors only, and never their own code."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fmrun.errors import UserError, import_extra, require
from fmrun.files import digest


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


def identify(model: str) -> str:
    """A cache key for a model, which changes with the files of a local one."""
    location = locate(model)
    files = sorted(Path(location).rglob("*")) if Path(location).is_dir() else []
    return digest(location, [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])


@contextmanager
def loading(library: str, model: str, example: str) -> Iterator[Any]:
    """Yield `library` with its chatter off, and turn a failure to load `model` into a short message."""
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
    network, report = kind.from_pretrained(model, use_safetensors=True, output_loading_info=True, **options)
    # The libraries fill missing weights with random numbers. Only BERT's pooler goes unused here.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"it has no weights for {missing[0]}")
    return network.float().eval().requires_grad_(False)
