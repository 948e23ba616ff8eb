"""Networks as torch exports them, against torch and in C."""

import numpy as np
import pytest

from crankwise.codegen import convert
from crankwise.codegen.ir.graph import FEATURES
from crankwise.codegen.model_files import open_model
from crankwise.sim import timing, verify
from support import document

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")


class Of(nn.Module):
    def __init__(self, forward, *parts):
        super().__init__()
        self.parts, self.function = nn.ModuleList(parts), forward

    def forward(self, x):
        return self.function(x, *self.parts)


def head(width):
    return nn.Flatten(), nn.Linear(width, 4)


def recurrent(cell, take, width):
    return Of(lambda x, cell, last: last(take(*cell(x))), cell, nn.Linear(width, 4))


MASK = torch.triu(torch.ones(6, 6, dtype=torch.bool), 1)
NETWORKS = {
    "dense": (
        (9,),
        lambda: nn.Sequential(
            nn.Linear(9, 21),
            nn.BatchNorm1d(21),
            nn.ReLU(),
            nn.Dropout(),
            nn.Linear(21, 7),
            nn.Tanh(),
            nn.Linear(7, 4),
            nn.Softmax(1),
        ),
    ),
    "norm and gelu": (
        (9,),
        lambda: nn.Sequential(
            nn.Linear(9, 16),
            nn.LayerNorm(16),
            nn.GELU(),
            nn.Linear(16, 8),
            nn.GELU("tanh"),
            nn.Linear(8, 8),
            nn.Sigmoid(),
            nn.Linear(8, 4),
            nn.LogSoftmax(1),
        ),
    ),
    "convolutions": (
        (2, 41),
        lambda: nn.Sequential(
            nn.Conv1d(2, 6, 5, 2, 3),
            nn.ReLU(),
            nn.BatchNorm1d(6),
            nn.Conv1d(6, 9, 3, padding=2, dilation=2, groups=3),
            nn.Conv1d(9, 9, 4, padding="same", groups=9, bias=False),
            nn.Tanh(),
            *head(9 * 22),
        ),
    ),
    "pooling": (
        (3, 50),
        lambda: nn.Sequential(
            nn.Conv1d(3, 5, 3, padding=1, padding_mode="reflect"),
            nn.MaxPool1d(3, 2, 1),
            nn.ReLU(),
            nn.AvgPool1d(3, 2, 1),
            nn.MaxPool1d(2, ceil_mode=True),
            nn.AvgPool1d(3, 1, 1, count_include_pad=False),
            *head(35),
        ),
    ),
    "global pooling": (
        (1, 64),
        lambda: Of(
            lambda x, c, a, m, last: last(
                torch.cat([a(y := c(x).relu()), m(y), y.amax(2, True)], 1).flatten(1)
            ),
            nn.Conv1d(1, 6, 7),
            nn.AdaptiveAvgPool1d(1),
            nn.MaxPool1d(58),
            nn.Linear(18, 4),
        ),
    ),
    "residual": (
        (4, 20),
        lambda: Of(
            lambda x, a, b, last: last(
                (x + b(a(x).relu())).relu().permute(0, 2, 1)[:, ::2].reshape(-1, 40)
            ),
            nn.Conv1d(4, 8, 3, padding=1),
            nn.Conv1d(8, 4, 1),
            nn.Linear(40, 4),
        ),
    ),
    "transformer": (
        (6, 8),
        lambda: nn.Sequential(
            nn.TransformerEncoder(
                nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, activation="gelu"),
                2,
                enable_nested_tensor=False,
            ),
            *head(48),
        ),
    ),
    "masked attention": (
        (6, 8),
        lambda: Of(
            lambda x, att, last: last(att(3 * x, x, x, attn_mask=MASK)[0].flatten(1)),
            nn.MultiheadAttention(8, 4, batch_first=True),
            nn.Linear(48, 4),
        ),
    ),
    "gru": (
        (11, 3),
        lambda: recurrent(nn.GRU(3, 7, 2, batch_first=True), lambda steps, _: steps[:, -1], 7),
    ),
    "lstm": (
        (11, 3),
        lambda: recurrent(nn.LSTM(3, 6, batch_first=True), lambda _, state: state[0][-1], 6),
    ),
    "bilstm": (
        (9, 2),
        lambda: recurrent(
            nn.LSTM(2, 5, batch_first=True, bidirectional=True), lambda steps, _: steps.mean(1), 10
        ),
    ),
}


def exported(module, shape, folder, batch=1, dynamo=False, **options):
    """Its biases are set so that every class is likely. The batch statistics are of the data."""
    X = (2 * np.random.default_rng(0).normal(size=(1500, *shape)) + 0.5).astype(np.float32)
    with torch.no_grad():
        for _ in range(30):
            module.train()(torch.tensor(X[:50]))
    torch.onnx.export(
        module.eval(),
        (torch.tensor(X[:batch]),),
        folder / "m.onnx",
        dynamo=dynamo,
        verbose=False,
        **options,
    )
    return folder / "m.onnx", X, module(torch.tensor(X)).detach().numpy()


def made(name):
    torch.manual_seed(0)
    shape, make = NETWORKS[name]
    module = make()
    last = [part for part in module.modules() if isinstance(part, nn.Linear)][-1]
    # Centred scores, so that every class occurs and agreement means something.
    hook = last.register_forward_hook(
        lambda layer, _, out: setattr(layer.bias, "data", layer.bias - out.mean(0))
    )
    module.train()(2 * torch.randn(500, *shape) + 0.5)
    hook.remove()
    return module, shape


@pytest.mark.parametrize(
    "way",
    [{"batch": 1}, {"batch": 3}, {"batch": 2, "dynamo": True}],
    ids=["one", "three", "dynamo"],
)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_is_read_as_torch_computes_it(name, way, tmp_path):
    path, X, expected = exported(*made(name), tmp_path, **way)
    found = open_model(path, X.shape[1:]).decision_function(X)
    expected = np.log(expected) if name == "dense" else expected
    assert found - found[:, :1] == pytest.approx(expected - expected[:, :1], abs=2e-4)


@pytest.mark.parametrize(("bits", "cpu"), [(8, "cortex-r5-be"), (16, "cortex-m4")])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_agrees_with_torch_and_its_c_with_the_reference(name, bits, cpu, tmp_path):
    # ONNX's evaluator takes about as long for a batch as for one record.
    path, X, expected = exported(*made(name), tmp_path, batch=40)
    program = convert(path, X[:500], weight_bits=bits, min_agreement=0.9)
    assert len(set(expected.argmax(axis=1))) > 2
    assert (program.predict(X[500:]) == expected[500:].argmax(axis=1)).mean() >= (
        0.995 if bits == 16 else 0.97
    )
    outcome = verify(program, X[:20], cpu)
    assert outcome.passed, outcome.fault or str(outcome.first)


def test_the_attention_operator_and_open_sizes(tmp_path):
    module = Of(
        lambda x, last: last(
            nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True).flatten(1)
        ),
        nn.Linear(40, 4),
    )
    path, X, expected = exported(
        module, (2, 5, 4), tmp_path, 2, True, opset_version=23, dynamic_shapes=[{0: "batch"}]
    )
    assert open_model(path, X.shape[1:]).decision_function(X) == pytest.approx(expected, abs=1e-4)


def test_one_output_is_a_value_unless_it_ends_in_a_sigmoid(tmp_path):
    body = nn.Sequential(nn.Linear(5, 9), nn.ReLU(), nn.Linear(9, 1))
    path, X, expected = exported(body, (5,), tmp_path)
    assert convert(path, X).predict(X) == pytest.approx(
        expected[:, 0], abs=float(1e-3 * np.ptp(expected))
    )
    body[2].bias.data -= float(np.median(expected))
    path, X, expected = exported(nn.Sequential(body, nn.Sigmoid()), (5,), tmp_path)
    assert (convert(path, X).predict(X) == (expected[:, 0] > 0.5)).mean() > 0.995


@pytest.mark.parametrize(
    ("module", "shape", "named"),
    [
        (nn.Sequential(nn.Linear(4, 4), nn.ELU(), nn.Linear(4, 2)), (4,), r"'/1/Elu' \(Elu\)"),
        (
            nn.Sequential(nn.Conv2d(1, 2, 3), *head(8)),
            (1, 4, 4),
            r"\(Conv\) with more than one spatial",
        ),
        (
            recurrent(nn.LSTM(2, 3, batch_first=True), lambda _, state: state[1][0], 3),
            (4, 2),
            "cell state",
        ),
        (nn.Conv1d(2, 3, 1), (2, 5), "one score a class"),
    ],
)
def test_anything_else_is_refused_naming_the_node(module, shape, named, tmp_path):
    with pytest.raises(ValueError, match=named):
        convert(*exported(module, shape, tmp_path)[:2])


def test_the_command_takes_onnx_and_sequences(tmp_path):
    path, X, _ = exported(*made("convolutions"), tmp_path, batch=40)
    np.save(tmp_path / "x.npy", X[:300])
    arguments = (
        "convert",
        path,
        "--data",
        tmp_path / "x.npy",
        "--name",
        "net",
        "--out",
        tmp_path / "c",
    )
    assert document(*arguments)["verify"]["mismatches"] == 0
    np.save(tmp_path / "x.npy", X[:300].swapaxes(1, 2))
    assert "takes records of shape (2, 41)" in document(*arguments, status=2)["error"]
    path.write_bytes(path.read_bytes()[:900])
    assert "cannot be read as ONNX" in document(*arguments, status=2)["error"]


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(
    ("layer", "shape", "products", "width"),
    [
        (nn.Linear(256, 128), (256,), 256 * 128, 128),
        (nn.Conv1d(32, 64, 5, padding=2), (32, 20), 20 * 160 * 64, 1280),
    ],
)
def test_large_layers_take_at_most_one_and_a_half_instructions_a_product(
    layer, shape, products, width, bits, tmp_path
):
    path, X, _ = exported(nn.Sequential(layer, nn.ReLU(), *head(width)), shape, tmp_path, batch=40)
    program = convert(path, X[:100], weight_bits=bits, min_agreement=0.9)
    cost = timing.measure(
        program, program.save(tmp_path), {FEATURES: program.quantize(X[:1])}, "cortex-m4"
    )
    assert max(cost.by_stage.values()) <= 1.5 * products
