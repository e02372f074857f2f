import torch

from dist_rte.formulas.losses import MASKED, softplus


def test_softplus_and_its_slope_hold_at_zero_and_at_extremes():
    logits = torch.tensor([-MASKED, -100, -1, 0, 1, 100, MASKED], requires_grad=True)
    torch.testing.assert_close(softplus(logits), torch.nn.functional.softplus(logits))
    torch.testing.assert_close(torch.autograd.grad(softplus(logits).sum(), logits)[0], logits.sigmoid())
