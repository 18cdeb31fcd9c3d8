"""A config.yaml that an earlier release stored, with the settings that it lacked set to what it ran under."""

from typing import Any


def current_config(stored: dict[str, Any]) -> dict[str, Any]:
    """Nothing in a config of today's is changed."""
    config = {key: current_config(value) if is_guided(value) else value for key, value in stored.items()}
    if is_guided(config):
        autoguidance = [1.0] if isinstance(config["guidance"], list) else 1.0
        config = {"guider": {"name": "cfg"}, "autoguidance": autoguidance, "guide": None} | config
    if is_guided(config) and "steps" in config and "optimizer" not in config:  # of tune
        config = {"features": "auto"} | config
    if "trajectory" in config:
        config = {"interpolate": None, "images": False} | config
    if "interpolant" in config:
        config = {"init": None, "lora": None, "augment": 0.0, "blend": False} | config
        config.setdefault("shard", False)
    if "interpolant" in config and "objective" not in config:
        config["objective"] = {"name": "flow_matching"}
        if config.get("architecture", {}).get("name") == "mlp":
            config["architecture"] = config["architecture"] | {"shortcut": False}
        coupling, conditional = config.get("coupling", {}), config.get("condition", {}).get("name", "none") != "none"
        if conditional and coupling.get("name") in ("ot", "sinkhorn") and not coupling.get("batch_size"):
            config["coupling"] = coupling | {"batch_size": config["batch_size"]}
    return config


def resolved_in_format_1(config: dict[str, Any]) -> dict[str, str]:
    """That format didn't record what `auto` came to. Only for a perceptron was it the same on any hardware."""
    is_known = config.get("precision") == "auto" and config.get("architecture", {}).get("name") == "mlp"
    return {"precision": "float32"} if is_known else {}


def is_guided(settings: object) -> bool:
    return isinstance(settings, dict) and "guidance_interval" in settings
