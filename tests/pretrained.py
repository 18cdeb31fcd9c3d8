"""Tiny pretrained models with random weights, saved as folders so that tests need no download."""

import string
from pathlib import Path

import pytest
import torch

TINY_AUTOENCODER = {
    "down_block_types": ("DownEncoderBlock2D",) * 2,
    "up_block_types": ("UpDecoderBlock2D",) * 2,
    "block_out_channels": (8, 8),
    "norm_num_groups": 4,
}


def save_tokenizer(folder: Path, **options) -> int:
    """Save a tokenizer with a token for each printable character, and return how many tokens it has."""
    from tokenizers import Tokenizer, models, processors
    from transformers import PreTrainedTokenizerFast

    vocabulary = {token: number for number, token in enumerate(["<pad>", "</s>", "<unk>", *string.printable])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>", unk_token="<unk>", **options
    ).save_pretrained(folder)
    return len(vocabulary)


@pytest.fixture(scope="session")
def tiny_text_encoder(tmp_path_factory) -> Path:
    """A T5 encoder of width 16. A text has one token per character, and one more to end it."""
    from transformers import T5Config, T5EncoderModel

    folder = tmp_path_factory.mktemp("text_encoder")
    config = T5Config(vocab_size=save_tokenizer(folder), d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        T5EncoderModel(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_autoencoder(tmp_path_factory) -> Path:
    """An AutoencoderKL that halves each side and has 4 latent channels."""
    from diffusers import AutoencoderKL

    folder = tmp_path_factory.mktemp("autoencoder")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        AutoencoderKL(**TINY_AUTOENCODER).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def seeded_inception(tmp_path_factory):
    """torch-fidelity's network with random weights, and the file that holds them."""
    from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3, FeatureExtractorInceptionV3

    torch.manual_seed(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "load", lambda *_, **__: None)
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        network = FeatureExtractorInceptionV3("seeded", ["2048"], feature_extractor_weights_path="none")
    for weight in network.parameters():
        if weight.ndim == 4:
            weight.mul_(6**0.5)  # He's scale, at which the picture still matters in the last layer
    path = tmp_path_factory.mktemp("inception") / Path(URL_INCEPTION_V3).name
    torch.save(network.state_dict(), path)
    return network, path


def tiny_pipeline(folder, prediction="epsilon", **changes):
    import diffusers

    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"], "block_out_channels": [8]}
    unet = diffusers.UNet2DModel(**{"sample_size": 8, "layers_per_block": 1, "norm_num_groups": 4} | blocks | changes)
    scheduler = diffusers.DDPMScheduler(num_train_timesteps=100, beta_end=0.1, prediction_type=prediction)
    diffusers.DDPMPipeline(unet, scheduler).save_pretrained(folder)
    return unet.eval(), scheduler


@pytest.fixture(scope="session")
def tiny_dinov2(tmp_path_factory) -> Path:
    from transformers import Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("dinov2")
    Dinov2Model(Dinov2Config(hidden_size=384, num_hidden_layers=1, num_attention_heads=6)).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_sd3(tmp_path_factory) -> Path:
    return save_sd3(tmp_path_factory.mktemp("sd3"))


def save_sd3(folder: Path, heads: int = 2, layers: int = 2) -> Path:
    """A Stable Diffusion 3 pipeline for 16x16 pictures, with 3.5's extra attention. Its CLIPs read 12 characters."""
    import diffusers
    import transformers

    parts = {}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        for suffix, width in ("", 4), ("_2", 8), ("_3", 16):
            size = save_tokenizer(folder / f"tokenizer{suffix}", model_max_length=12)
            parts[f"tokenizer{suffix}"] = transformers.AutoTokenizer.from_pretrained(folder / f"tokenizer{suffix}")
            if suffix == "_3":
                config = transformers.T5Config(vocab_size=size, d_model=16, d_kv=8, d_ff=8, num_layers=1, num_heads=2)
                parts["text_encoder_3"] = transformers.T5EncoderModel(config)
            else:
                sizes = {"hidden_size": width, "projection_dim": width, "intermediate_size": 8, "num_hidden_layers": 2}
                tokens = {"vocab_size": size, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 1}
                config = transformers.CLIPTextConfig(num_attention_heads=2, **sizes, **tokens)
                parts[f"text_encoder{suffix}"] = transformers.CLIPTextModelWithProjection(config)
        parts["transformer"] = diffusers.SD3Transformer2DModel(
            **{"sample_size": 8, "pos_embed_max_size": 6, "in_channels": 4, "out_channels": 4, "num_layers": layers},
            **{"attention_head_dim": 8, "num_attention_heads": heads, "caption_projection_dim": 8 * heads},
            **{"joint_attention_dim": 16, "pooled_projection_dim": 12},
            **{"dual_attention_layers": (0,), "qk_norm": "rms_norm"},
        )
        parts["vae"] = diffusers.AutoencoderKL(**TINY_AUTOENCODER, scaling_factor=1.5, shift_factor=0.06)
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(shift=3.0)
    diffusers.StableDiffusion3Pipeline(scheduler=scheduler, **parts).save_pretrained(folder)
    return folder
