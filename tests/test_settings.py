import pytest

from dist_rte.errors import InputError
from dist_rte.settings import EvaluationSettings, Settings


@pytest.mark.parametrize("section", [Settings, EvaluationSettings])
def test_every_setting_has_help_and_a_default_that_it_accepts(section):
    assert all(field.description for field in section.model_fields.values())
    assert section.parse(section().model_dump()) == section()


def test_keys_may_be_spelt_as_flags():
    assert Settings.parse({"chunk-size": 5}).chunk_size == 5


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("lr", 0),
        ("lr", float("nan")),
        ("margin", float("inf")),
        ("epochs", 0),
        ("dim", "many"),
        ("loss", "hinge"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=f"bad value {value!r} for {name}"):
        Settings.parse({name: value})


def test_all_mistakes_are_named_at_once_with_the_nearest_spelling():
    with pytest.raises(InputError, match=r"for seed.*'negativs' \(did you mean 'negatives'\?\)"):
        Settings.parse({"negativs": 3, "seed": -1})
