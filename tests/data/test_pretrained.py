import json

import numpy as np
import pytest
import torch

from fmrun.data.assembly import assemble
from fmrun.data.pretrained import hub, text
from fmrun.data.pretrained.text import TextEncoder, embed_captions
from fmrun.errors import UserError
from fmrun.modalities.latents import Latents
from tests.pretrained import save_tokenizer

CAPTIONS = ["a red coat", "bag", "a red coat", ""]


def pictures(*shape):
    return assemble(np.random.default_rng(0).integers(0, 256, shape, np.uint8), np.arange(0))


def to_latents(data, model, device):
    """The cached latents, and the modality as a checkpoint would restore it."""
    modality = Latents(**json.loads(json.dumps(Latents(model).fit(data, torch.device(device)))))
    return modality.training_examples(data, torch.device(device))[0], modality


def check_text(model):
    encoder, stored = TextEncoder(model, 32, "cpu"), embed_captions(CAPTIONS, model, 32, "cpu")
    batch, taken = encoder(CAPTIONS), stored.take(np.arange(4))
    assert encoder.width == stored.width and torch.equal(batch["mask"], taken["mask"])
    torch.testing.assert_close(taken["text"], batch["text"], atol=1e-3, rtol=1e-3)
    alone = encoder.network(torch.tensor([encoder.tokenizer("bag")["input_ids"]])).last_hidden_state[0]
    torch.testing.assert_close(batch["text"][1, : len(alone)], alone, atol=1e-4, rtol=1e-4)
    assert not batch["text"][1, len(alone) :].any() and batch["mask"][1].sum() == len(alone)


def test_cached_text_equals_fresh_text_and_needs_no_encoder(tiny_text_encoder, monkeypatch):
    check_text(str(tiny_text_encoder))
    monkeypatch.delattr(text, "TextEncoder")
    stored = embed_captions(CAPTIONS, str(tiny_text_encoder), 32, "cpu")
    assert stored.take(np.array([1]))["text"].shape == (1, 11, 16)


@pytest.mark.parametrize("family", ["Bert", "CLIP"])
def test_other_families_of_encoder(tmp_path, family):
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    options = {**sizes, "vocab_size": save_tokenizer(tmp_path)}
    options = {"text_config": options, "vision_config": sizes} if family == "CLIP" else options
    config = getattr(transformers, f"{family}Config")(**options)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    check_text(str(tmp_path))


def test_no_service_is_asked_to_convert_a_model(tiny_text_encoder, monkeypatch):
    """A model on the hub that has a config, and no safetensors."""
    import transformers
    from transformers import modeling_utils

    asked, config = [], transformers.AutoConfig.from_pretrained(tiny_text_encoder)
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr(modeling_utils, "cached_file", lambda *_, **__: None)
    monkeypatch.setattr(modeling_utils, "maybe_load_adapters", lambda name, *_, **__: (None, name, {}))
    monkeypatch.setattr(modeling_utils, "is_offline_mode", lambda: False)
    monkeypatch.setattr(modeling_utils, "auto_conversion", lambda *given, **_: asked.append(given))
    with pytest.raises(UserError, match="safetensors"), hub.loading("transformers", "some/model", "another"):
        hub.load_frozen(transformers.T5EncoderModel, "some/model", config=config, local_files_only=True)
    assert not asked


def test_long_text_is_cut_only_on_request(tiny_text_encoder):
    with pytest.raises(UserError, match="'a red coat' has 11 tokens"):
        embed_captions(CAPTIONS, str(tiny_text_encoder), 5, "cpu")
    assert embed_captions(CAPTIONS, str(tiny_text_encoder), 5, "cpu", truncate=True).longest == 5


@pytest.mark.parametrize("channels", [1, 3])
def test_latents_are_the_autoencoders_own(tiny_autoencoder, channels):
    from diffusers import AutoencoderKL

    data = pictures(6, 8, 12, channels)
    latents, codec = to_latents(data, str(tiny_autoencoder), "cpu")
    autoencoder = AutoencoderKL.from_pretrained(tiny_autoencoder).requires_grad_(False)
    x = torch.from_numpy(data.x)
    truth = autoencoder.encode(x.permute(0, 3, 1, 2).expand(-1, 3, -1, -1) / 127.5 - 1).latent_dist.mean
    torch.testing.assert_close(torch.tensor(latents), truth, atol=1e-4, rtol=0)
    encoded = codec.encode(x)
    torch.testing.assert_close(encoded, codec.codec.encode(truth), atol=1e-3, rtol=0)
    assert (encoded.std((0, 2, 3), correction=0) - 1).abs().max() < 1e-3
    decoded = autoencoder.decode(truth).sample.permute(0, 2, 3, 1)
    decoded = decoded.mean(-1, keepdim=True) if channels == 1 else decoded
    assert (codec.decode(encoded) - (decoded * 127.5 + 127.5).clamp(0, 255)).abs().max() < 0.6


def test_mistakes_are_named(tiny_autoencoder, tiny_text_encoder, tmp_path):
    with pytest.raises(UserError, match="7x8"):
        to_latents(pictures(2, 7, 8, 3), str(tiny_autoencoder), "cpu")
    with pytest.raises(UserError, match="not an AutoencoderKL"):
        to_latents(pictures(2, 8, 8, 3), str(tiny_text_encoder), "cpu")
    with pytest.raises(UserError, match="Couldn't load"):
        TextEncoder(str(tmp_path), 8, "cpu")


@pytest.mark.hub
def test_t5_small():
    check_text("google-t5/t5-small")


@pytest.mark.hub
def test_the_stable_diffusion_autoencoder_reconstructs_a_photograph():
    from sklearn.datasets import load_sample_image

    x = load_sample_image("flower.jpg")[None, 150:278, 250:378].copy()
    latents, codec = to_latents(assemble(x, np.arange(0)), "stabilityai/sd-vae-ft-mse", "cpu")
    assert latents.shape == (1, 4, 16, 16)
    error = codec.decode(codec.encode(torch.from_numpy(x))).numpy() - x.astype(int)
    assert np.square(error).mean() < 0.15 * x.var()
