"""Settings that a condition, an objective or a kind of data rules out, which is known before the data is read."""

from fmrun.errors import require
from fmrun.modalities.choice import demands_of
from fmrun.modalities.modality import Demands
from fmrun.options import Options, resolve
from fmrun.settings.train import TrainSettings


def with_needs(settings: TrainSettings, demands: Demands) -> TrainSettings:
    """With the settings that the condition or the data can't do without. Any that was chosen otherwise is refused."""
    choice, needs, reason, _ = demands
    plain, groups, because = settings.model_dump(), settings.groups(), f": {reason}" if reason else ""
    for key, needed in needs.items():
        is_group = key in groups
        usual = groups[key].default if is_group else TrainSettings.model_fields[key].default
        found = plain[key]["name"] if is_group else plain[key]
        require(
            found == usual or (needed is not None and plain[key] == needed),
            f"{choice} can't be trained with {key}={str(found).lower()}{because}. Leave that out.",
        )
    return settings.model_copy(update={key: needed for key, needed in needs.items() if needed is not None})


def require_suited(settings: TrainSettings, of_data: list[Demands]) -> None:
    """The objective and other built-in choices must be ones for this data. A user's own parts are taken on trust."""
    data = made_for(settings.objective)
    is_there = data is None or any(each.choice.startswith(data) for each in of_data)
    require(is_there, f"objective={settings.objective['name']} needs {data}.")
    require(not demands_of(settings.source), "source= can't be on a sphere or a torus, nor hold sequences.")
    for demands in of_data:
        for group, suited in demands.only.items():
            options = getattr(settings, group)
            parts = [part for part in options.values() if isinstance(part, dict) and "name" in part]
            for part in parts if options["name"] == "combined" else [options]:
                is_built_in = part.get("_target_", "fmrun.").startswith("fmrun.")
                require(
                    part["name"] in suited or not is_built_in,
                    f"{group}={part['name']} isn't made for {demands.choice}. Use {group}={' or '.join(suited)}.",
                )


def made_for(objective: Options) -> str | None:
    return getattr(resolve("objective", objective), "made_for", None)
