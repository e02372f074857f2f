import pytest

from dist_rte.models import MODELS
from dist_rte.training.resolution import resolve
from dist_rte.tuning.space import Range, space_around


def space_of(**given):
    return space_around(lambda drawn: resolve(given | drawn), given)


@pytest.mark.parametrize("model", MODELS)
def test_each_models_space_is_centred_on_its_own_defaults(model):
    defaults, space = resolve({"model": model}), space_of(model=model)
    assert {"lr", "negatives"} <= set(space)
    for name, axis in space.items():
        if isinstance(axis, Range):
            assert axis.low * axis.high == pytest.approx(getattr(defaults, name) ** 2)
        else:
            assert axis[0] == getattr(defaults, name)
        assert all(resolve({"model": model, name: value}).backend == defaults.backend for value in axis)


def test_what_is_given_or_has_no_effect_is_not_searched():
    space = space_of(model="transe", loss="margin", lr=0.1)
    assert "margin" in space
    assert not {"lr", "temperature", "manifold", "margin_floor"} & set(space)
