"""What a model can be asked to do, and the reason where it can't."""

from dataclasses import dataclass

from fmrun.conditions import Condition
from fmrun.errors import require
from fmrun.flow.guidance import Guide
from fmrun.model.spec import Spec
from fmrun.objectives import Objective


@dataclass(frozen=True)
class Abilities:
    spec: Spec
    objective: Objective
    condition: Condition

    @property
    def is_plain_flow(self) -> bool:
        """Whether it is sampled by integrating its velocity, so that the choice of solver matters."""
        return not (self.why_not_flat or getattr(self.objective, "two_times", False))

    @property
    def why_not_flat(self) -> str | None:
        """None for a flow in a vector space."""
        return self.objective.why_no_flow or getattr(self.objective, "why_not_flat", None)

    def require_flat_flow(self, use: str) -> None:
        self.require_flow(use)
        require(self.why_not_flat is None, f"{use} needs points that can be added, and {self.why_not_flat}")

    def require_flow(self, use: str) -> None:
        require(self.objective.why_no_flow is None, f"{use} needs a flow, and {self.objective.why_no_flow}")

    def require_guidable(self, guide: Guide) -> None:
        if not guide.needs_null_condition:
            return
        require(self.condition.inputs, "Guidance needs a model trained with a condition. Leave out guidance=.")
        require(
            self.spec.baked_guidance is None,  # its pairs held no unconditional flow, so its null condition is stale
            "Guidance doesn't apply to a reflowed model or another student. Bake it in: give guidance= to "
            "`fmrun reflow` or `fmrun distill` on its teacher.",
        )
        require(self.condition.dropout, "Guidance needs a model that was trained with condition.dropout above 0.")
