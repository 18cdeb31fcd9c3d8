"""What a model is told about the example that it should draw: a file per kind."""

from fmrun.conditions.condition import Condition, Request, Values

__all__ = ["Condition", "Request", "Values"]
