import pytest
import torch

from dist_rte.models import build_model
from dist_rte.settings import ModelSettings


@pytest.mark.parametrize(("norm", "distance"), [("l1", 7), ("l2", 5)])
def test_the_score_is_minus_the_norm_of_head_plus_relation_minus_tail(norm, distance):
    model = build_model(ModelSettings(model="transe", dim=2, norm=norm))
    head, translation, tail = torch.tensor([[[1.0, 2]], [[3, -1]], [[1, 5]]])
    score = model.score({"embedding": head}, {"translation": translation}, {"embedding": tail})
    assert score.item() == pytest.approx(-distance)
    assert model.cross_dissimilarity(head + translation, tail).item() == pytest.approx(distance)
