"""The network of the reference FID protocol (Heusel et al. 2017), as torch-fidelity ports it."""

import io
import pickle
import shutil
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import torch
from torch import Tensor, nn
from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3, FeatureExtractorInceptionV3

from fmrun.errors import UserError, require
from fmrun.files import cached
from fmrun.metrics.extractor import Extractor, as_rgb, sha256

REFERENCE_SHA256_PREFIX = "6726825d"  # the end of the file's name, by torch.hub's convention
ALTERNATIVES = (
    "Use features=dinov2-small (suits a CPU) or features=dinov2-large, "
    f"or pass weights=FILE with a copy of {URL_INCEPTION_V3}"
)


def load_inception(weights: str | None, device: torch.device) -> Extractor:
    """Pooled Inception-v3 features, named `inception` only if the weights are the reference file."""
    path = Path(weights).expanduser() if weights else cached(f"weights/{Path(URL_INCEPTION_V3).name}", _fetch)
    require(path.is_file(), f"weights={weights!r} is not a file. {ALTERNATIVES}")
    network = _network(path).to(device).eval()  # torch-fidelity 0.3 leaves its batch norms learning
    checksum = sha256(path)

    def embed(images: Tensor) -> Tensor:
        # cuDNN would otherwise run float32 convolutions with a 10-bit mantissa.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return network(as_rgb(images).to(device))[0]

    protocol = {
        "name": "inception" if checksum.startswith(REFERENCE_SHA256_PREFIX) else "inception_custom",
        "weights_sha256": checksum,
        "layer": "final average pool",
        "resolution": network.INPUT_IMAGE_SIZE,
        "resize": "bilinear, as TensorFlow 1",
        "precision": "float32",
    }
    return Extractor(protocol, embed, device, batch_size=8 if device.type == "cpu" else 128, width=2048)


def _fetch(draft: Path) -> None:
    # torch.hub's downloader has no timeout, and hangs on a machine whose firewall drops packets.
    try:
        with urlopen(URL_INCEPTION_V3, timeout=10) as response, draft.open("wb") as file:
            shutil.copyfileobj(response, file)
    except (OSError, HTTPException) as error:
        raise UserError(f"The Inception weights could not be downloaded ({error}). {ALTERNATIVES}") from error
    require(
        sha256(draft).startswith(REFERENCE_SHA256_PREFIX),
        f"The downloaded Inception weights have the wrong checksum. {ALTERNATIVES}",
    )


def _network(path: Path) -> nn.Module:
    try:
        # torch-fidelity unpickles whatever it is given, so it gets a copy that holds only tensors.
        tensors = io.BytesIO()
        torch.save(torch.load(path, map_location="cpu", weights_only=True), tensors)
        tensors.seek(0)
        with torch.random.fork_rng(devices=[]):  # building layers draws from the global generator
            return FeatureExtractorInceptionV3("inception", ["2048"], feature_extractor_weights_path=tensors)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError) as error:
        raise UserError(f"{str(path)!r} does not hold Inception-v3 weights. {ALTERNATIVES}") from error
