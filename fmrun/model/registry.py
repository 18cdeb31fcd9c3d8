"""From an option's name and values to the object. Stored runs hold the names, so classes are free to move."""

import inspect
import pkgutil
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from fmrun.data.catalog import READERS
from fmrun.errors import UserError, require

Options = dict[str, Any]

OPTIONS = {
    "dataset": READERS,
    "interpolant": {
        "linear": "fmrun.flow.interpolants:Linear",
        "trig": "fmrun.flow.interpolants:Trigonometric",
        "vp": "fmrun.flow.interpolants:VariancePreserving",
        "bridge": "fmrun.flow.interpolants:Bridge",
        "custom": "fmrun.flow.interpolants:Custom",
        "ddpm": "fmrun.flow.interpolants:Tabulated",
    },
    "coupling": {
        "independent": "fmrun.flow.couplings:Independent",
        "ot": "fmrun.flow.couplings:ExactTransport",
        "sinkhorn": "fmrun.flow.couplings:Sinkhorn",
    },
    "time": {
        "uniform": "fmrun.flow.times:Uniform",
        "logit_normal": "fmrun.flow.times:LogitNormal",
        "u_shaped": "fmrun.flow.times:UShaped",
        "early": "fmrun.flow.times:UShaped",
    },
    "architecture": {
        "mlp": "fmrun.nets.mlp:MLP",
        "unet": "fmrun.nets.unet:UNet",
        "dit": "fmrun.nets.dit:DiT",
        "mmdit": "fmrun.nets.mmdit:MMDiT",
        "diffusers": "fmrun.nets.diffusers:DiffusersUNet",
    },
    "solver": {
        "euler": "fmrun.flow.solvers:euler",
        "midpoint": "fmrun.flow.solvers:midpoint",
        "heun": "fmrun.flow.solvers:heun",
        "rk4": "fmrun.flow.solvers:rk4",
        "multistep": "fmrun.flow.solvers:Multistep",
        "dopri5": "fmrun.flow.solvers:DormandPrince",
        "sde": "fmrun.flow.solvers:EulerMaruyama",
    },
}


def build(group: str, options: Options, **context: Any) -> Any:
    """The option `name` of a group, or the user's own `_target_`, called with its checked values."""
    values = {key: value for key, value in options.items() if key not in ("name", "_target_")}
    location = options.get("_target_") or OPTIONS[group].get(options["name"])
    require(location, f"There is no {group} {options['name']!r}. Choose from {', '.join(OPTIONS[group])}.")
    try:
        factory = pkgutil.resolve_name(str(location))
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"Can't import the {group} {location!r}: {error}. Run from its folder, or add that to PYTHONPATH."
        ) from None
    try:
        inspect.signature(factory).bind(**values, **context)
    except TypeError as error:
        raise UserError(f"{group}={options['name']} doesn't take these options: {error}.") from None
    hints = get_type_hints(factory.__init__ if inspect.isclass(factory) else factory)
    typed = {key: checked(f"{group}.{key}", value, hints.get(key, Any)) for key, value in values.items()}
    return factory(**typed, **context)


def checked(key: str, value: object, hint: Any) -> Any:
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, coerce_numbers_to_str=True)
    try:
        return TypeAdapter(hint, config=config).validate_python(value)
    except ValidationError as error:
        raise UserError(f"{key}={value!r}: {error.errors()[0]['msg']}.") from None
