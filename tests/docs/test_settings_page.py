from dist_rte.settings import EvaluationSettings, Settings
from docs.make_settings import PAGE, page


def test_the_reference_is_current():
    assert PAGE.read_text("utf-8") == page(), "run `make docs`"


def test_the_reference_explains_every_setting():
    text = page()
    for name, field in (EvaluationSettings.model_fields | Settings.model_fields).items():
        assert field.description, name
        assert f"\n| `{name}` | " in text
    assert "| `negatives` | integer ≥ 1 and ≤ 4,096 |" in text
