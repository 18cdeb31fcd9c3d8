"""What training minimises: a file per objective."""

from fmrun.objectives.flow_matching import FlowMatching
from fmrun.objectives.objective import Batch, Flows, Objective

__all__ = ["Batch", "FlowMatching", "Flows", "Objective"]
