"""The recurrent networks' optimiser."""

import pytest

torch = pytest.importorskip("torch")
soap = pytest.importorskip("crankwise.trainer.learning.soap")


def loss_after_training(make_optimiser):
    """Of a line through inputs that nearly repeat each other."""
    torch.manual_seed(0)
    inputs = torch.randn(200, 1) + 0.03 * torch.randn(200, 8)
    wanted = inputs @ torch.randn(8, 2)
    line = torch.nn.Linear(8, 2)
    optimiser = make_optimiser(line)
    for _ in range(300):
        optimiser.zero_grad()
        loss = (line(inputs) - wanted).square().mean()
        loss.backward()
        optimiser.step()
    return loss.item()


def test_soap_beats_adam_on_correlated_inputs_and_is_adam_where_a_layer_is_too_wide(monkeypatch):
    by_adam = loss_after_training(lambda line: torch.optim.Adam(line.parameters(), 0.02))
    assert loss_after_training(lambda line: soap.Soap(line, 0.02)) < by_adam / 10

    monkeypatch.setattr(soap, "LONGEST_ROTATED_SIDE", 1)
    betas = (soap.MOMENTUM, soap.MEMORY)
    by_adam = loss_after_training(lambda line: torch.optim.Adam(line.parameters(), 0.02, betas))
    unrotated = loss_after_training(lambda line: soap.Soap(line, 0.02))
    assert unrotated == pytest.approx(by_adam, rel=0.01)
