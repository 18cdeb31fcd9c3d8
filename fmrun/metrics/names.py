"""What a reader needs to know of each metric: its title, and which way is better."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    title: str
    better: Literal["lower", "higher"] | None
    limits: tuple[float, float] = (0, float("inf"))


SHARE, ANY = (0, 1), (-float("inf"), float("inf"))
METRICS = {
    "c2st": Metric("C2ST", "lower", SHARE),
    "classifier_auc": Metric("Classifier AUC", "lower", SHARE),
    "w2": Metric("W2", "lower"),
    "sliced_w2": Metric("Sliced W2", "lower"),
    "mmd": Metric("Squared MMD", "lower", ANY),
    "fid": Metric("FID", "lower"),
    "kid": Metric("KID", "lower", ANY),
    "precision": Metric("Precision", "higher", SHARE),
    "recall": Metric("Recall", "higher", SHARE),
    "column_error": Metric("Column error", "lower", SHARE),
    "pair_error": Metric("Pair error", "lower", (0, 2)),
    "spectrum_error": Metric("Spectrum error (dB)", "lower"),
    "roughness": Metric("Roughness, real = 1", None),
    "flicker": Metric("Flicker, real = 1", None),
    "motion": Metric("Motion, real = 1", None),
    "ngram_error": Metric("N-gram error", "lower", SHARE),
    "length_error": Metric("Length error", "lower", SHARE),
    "class_accuracy": Metric("Class accuracy", "higher", SHARE),
    "prompt_match": Metric("Prompt match", "higher", SHARE),
    "psnr": Metric("PSNR (dB)", "higher", ANY),
    "ssim": Metric("SSIM", "higher", (-1, 1)),
    "rmse": Metric("RMSE from the truth", "lower"),
    "diversity": Metric("Diversity", None),
    "copies": Metric("Share of copies", None, SHARE),
    "memorisation": Metric("Memorisation", None, SHARE),
    "solver_error": Metric("Solver error", "lower"),
    "passes": Metric("Network passes", None),
    "seconds_per_sample": Metric("Seconds per sample", None),
}


def metric(name: str) -> Metric:
    if name in METRICS:
        return METRICS[name]
    if name.startswith(("fd_", "kd_")):  # such as fd_dinov2_small
        distance, network = name.split("_", 1)
        title = f"{distance.upper()} ({network.replace('_', ' ').replace('dinov2', 'DINOv2')})"
        return METRICS["fid" if distance == "fd" else "kid"]._replace(title=title)
    return Metric(name.replace("_", " ").capitalize(), None, ANY)  # such as that of a user's own condition
