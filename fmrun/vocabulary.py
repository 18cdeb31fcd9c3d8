"""The words that both settings and the maths use. They stand apart so that checking settings needs no torch."""

from typing import Literal

GridName = Literal["uniform", "logsnr", "diffusers"]
Penalty = Literal["squared", "huber"]
Precision = Literal["auto", "float32", "bfloat16"]
Weighting = Literal["target", "unit", "velocity", "min_snr"]
