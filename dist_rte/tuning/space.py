"""Which settings a search varies, and how far from their defaults."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from dist_rte.errors import InputError
from dist_rte.resolution import unused_settings
from dist_rte.settings import SETTINGS_OF_LOSS, Settings


class Range(NamedTuple):
    """An interval that is searched on a logarithmic scale."""

    low: float
    high: float


class Axis(NamedTuple):
    """How one setting is searched: within `factor` of its default, or among `choices`.

    It is searched only if `matters` is true of the default settings.
    """

    factor: int | None = None
    choices: tuple[Any, ...] = ()
    matters: Callable[[Settings], bool] = lambda settings: True


def _classifies(settings: Settings) -> bool:
    return settings.select_by == "accuracy"


def _uses(name: str) -> Callable[[Settings], bool]:
    """Return a test of whether the setting `name` has any effect under some settings."""
    return lambda settings: name not in unused_settings(settings)


# An integer setting is searched in powers of two around its default. A default of zero is not varied.
AXES = {
    "lr": Axis(5),
    "temperature": Axis(3, matters=lambda settings: "temperature" in SETTINGS_OF_LOSS[settings.loss]),
    "margin": Axis(4, matters=_uses("margin")),
    "margin_floor": Axis(4, matters=_uses("margin_floor")),
    "negatives": Axis(4),
    "regularisation": Axis(10),
    "init_spread": Axis(5),
    "bias_rate": Axis(5, matters=_uses("bias_rate")),
    "relation_rate": Axis(10, matters=_uses("relation_rate")),
    "angle_rate": Axis(10, matters=_uses("angle_rate")),
    "init_angle": Axis(choices=(0.0, 45.0, 180.0), matters=_uses("init_angle")),
    "sampler": Axis(choices=("uniform", "degree", "relation", "mixed"), matters=_classifies),
    "manifold": Axis(
        choices=("euclidean", "spherical", "hyperbolic", "product-spherical", "product-hyperbolic")
    ),
    "biases": Axis(choices=(False, True)),
    "reciprocal": Axis(choices=(False, True)),
}

Space = dict[str, Range | list[Any]]
# Takes the values that were drawn for a trial, and returns the trial's complete settings.
Resolver = Callable[[Mapping[str, Any]], Settings]


def space_around(resolved: Resolver, given: Mapping[str, Any]) -> Space:
    """Return the range or choices of each setting to search. Both include the default."""
    defaults = resolved({})

    def is_usable(name: str, value: Any) -> bool:
        """Return whether the value is valid and keeps the backend, since torch is ten times as slow."""
        try:
            return resolved({name: value}).backend == defaults.backend
        except InputError:
            return False

    space: Space = {}
    for name, axis in AXES.items():
        if name in given or not axis.matters(defaults):
            continue
        default = getattr(defaults, name)
        others = [value for value in _values(axis, default) if value != default and is_usable(name, value)]
        values = [default, *others]
        if others:
            space[name] = (
                Range(min(values), max(values)) if axis.factor and isinstance(default, float) else values
            )
    return space


def carried_over(drawn: Mapping[str, Any], on_sample: Settings, on_whole: Settings) -> dict[str, Any]:
    """Return values found on a sample, rescaled for the whole graph to keep their ratios to the defaults."""
    carried = dict(drawn)
    for name, value in drawn.items():
        before, after = getattr(on_sample, name), getattr(on_whole, name)
        if isinstance(value, float) and before != after:
            carried[name] = value * after / before
    return carried


def _values(axis: Axis, default: Any) -> list[Any]:
    """Return a setting's choices, or a float's two bounds, or an integer's default times powers of two."""
    if axis.factor is None:
        return list(axis.choices)
    if isinstance(default, float):
        return [default / axis.factor, default * axis.factor]
    most = axis.factor.bit_length() - 1
    return sorted({int(default * 2.0**doublings) for doublings in range(-most, most + 1)})
