"""State dicts and both ONNX exporters, against PyTorch itself."""

import io

import numpy as np
import pytest

import rnncore as rc
from rnncore import nn

from .common import CELLS, assert_close, assert_same, loaded, make, normal

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
torch = None

DEEP = {"num_layers": 3, "bidirectional": True}
LAYERS = [(cell, o) for cell in ("tanh", "relu", "gru", "lstm") for o in ({"bias": False}, DEEP)]


@pytest.fixture(autouse=True)
def _pytorch():
    global torch  # imported late, so that collecting these tests stays quick
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def model_of(cell, forward=lambda m, x: m.head(m.rnn(x)[0]), extra=None, **options):
    model = type("Model", (torch.nn.Module,), {"forward": forward})()
    kind, own = CELLS[cell]
    model.rnn = getattr(torch.nn, kind.__name__)(3, 4, **own, **options)
    model.head = torch.nn.Linear((model.rnn.proj_size or 4) * (1 + model.rnn.bidirectional), 6)
    if extra:
        model.extra = extra
    return model.eval()


def pt(anything, **options):
    buffer = io.BytesIO()
    torch.save(anything, buffer, **options)
    return buffer.getvalue()


X = normal(5, 2, 3)


@pytest.mark.parametrize("suffix", [".pt", ".safetensors", ".npz"])
@pytest.mark.parametrize(("cell", "options"), [*LAYERS, ("lstm", DEEP | {"proj_size": 2})])
def test_state_dicts_go_both_ways(tmp_path, cell, options, suffix):
    from safetensors.torch import load_file, save_file

    write, read = {
        ".pt": (torch.save, lambda path: torch.load(path, weights_only=True)),
        ".safetensors": (save_file, load_file),
        ".npz": (
            lambda state, path: np.savez(path, **state),
            lambda path: {name: torch.tensor(a) for name, a in np.load(path).items()},
        ),
    }[suffix]
    theirs, path = model_of(cell, **options), tmp_path / f"model{suffix}"
    write(theirs.state_dict(), path)
    network = loaded(path, nonlinearity=cell if cell in ("tanh", "relu") else None)
    assert_close(network.predict(X), theirs(torch.tensor(X)))

    ours, head = make(cell, **options), nn.Linear(theirs.head.in_features, 6)
    rc.formats.save_layer(ours, path, head=head)
    theirs.load_state_dict(read(path), strict=True)
    assert_close(head(ours(X)[0]).numpy(), theirs(torch.tensor(X)))
    rc.formats.save_layer(ours, path)
    theirs.rnn.load_state_dict(read(path), strict=True)
    assert_same(rc.formats.load_layer(path), ours)


@pytest.mark.parametrize("key", ["state_dict", "model_state_dict", "net"])
@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_gives_its_model(key, zipped):
    model = model_of("lstm")
    optimizer = torch.optim.Adam(model.parameters())
    with torch.enable_grad():
        model(torch.tensor(X)).sum().backward()
    optimizer.step()
    checkpoint = {key: torch.nn.DataParallel(model).state_dict(), "epoch": 3}
    checkpoint |= {"optimizer": optimizer.state_dict(), "loss": torch.tensor(0.5)}
    network = loaded(pt(checkpoint, _use_new_zipfile_serialization=zipped), "last.ckpt")
    assert_close(network.predict(X), model(torch.tensor(X)))
    assert key in network.notes[0]


def test_a_checkpoint_of_two_models_asks_which():
    models = {"model": model_of("gru"), "ema": model_of("gru")}
    data = pt({key: model.state_dict() for key, model in models.items()})
    with pytest.raises(rc.formats.AmbiguousFormat):
        loaded(data, ".pt")
    assert_close(loaded(data, ".pt", prefix="ema").predict(X), models["ema"](torch.tensor(X)))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_other_precisions_keep_their_values(dtype):
    from safetensors.torch import save

    state = torch.nn.GRU(3, 4).to(getattr(torch, dtype)).state_dict()
    for data, name in ((pt(state), ".pt"), (save(state), ".safetensors")):
        ours = rc.formats.load_layer(data, name=name).state_dict()
        np.testing.assert_equal(ours, {key: a.double().numpy() for key, a in state.items()})


def test_a_cell_becomes_one_layer():
    cell = torch.nn.LSTMCell(3, 4)
    state = None
    for x in X:
        state = cell(torch.tensor(x), state)
    assert_close(loaded(pt(cell.state_dict()), ".pt").predict(X)[-1], state[0])


@pytest.mark.parametrize("suffix", [".pt", ".safetensors"])
@pytest.mark.parametrize(
    ("first", "last", "bias"),
    [("encoder", "decoder", True), ("embed", "unembed", False), ("table", "back", False)],
)
def test_a_tied_embedding_and_readout(tmp_path, suffix, first, last, bias):
    from safetensors.torch import save_model

    def tied(nn):
        model = nn.Module()
        embedding, model.rnn, readout = nn.Embedding(7, 4), nn.LSTM(4, 4), nn.Linear(4, 7, bias)
        readout.weight = embedding.weight
        setattr(model, first, embedding)
        setattr(model, last, readout)
        return model, lambda tokens: readout(model.rnn(embedding(tokens))[0]).numpy()

    (theirs, their_forward), (ours, our_forward) = tied(torch.nn), tied(nn)
    path, tokens = tmp_path / f"tied{suffix}", np.arange(6).reshape(3, 2)
    if suffix == ".pt":
        torch.save(theirs.state_dict(), path)
    else:
        save_model(theirs, str(path))
    expected = their_forward(torch.tensor(tokens))
    assert_close(loaded(path).predict(np.eye(7)[tokens]), expected)
    rc.formats.load_into(ours, path)
    assert_close(our_forward(tokens), expected)
    assert getattr(ours, first).weight is getattr(ours, last).weight


def exported(model, inputs, folder, dynamo=False, free=False, **options):
    pytest.importorskip("onnxscript" if dynamo else "onnx")
    axes = {"x": {0: "first", 1: "second"}} if free else None
    options |= {"dynamo": dynamo, "input_names": ["x"], "dynamic_axes": axes, "verbose": False}
    torch.onnx.export(model, tuple(map(torch.tensor, inputs)), folder / "model.onnx", **options)
    return folder / "model.onnx"


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize(("cell", "options"), LAYERS)
def test_the_torchscript_exporter(tmp_path, cell, options, batch_first, free):
    model = model_of(cell, batch_first=batch_first, **options)
    network, longer = loaded(exported(model, [X], tmp_path, free=free)), normal(9, 8, 3)
    assert_close(network.predict(longer), model(torch.tensor(longer)))
    assert not network.notes


@pytest.mark.parametrize(
    ("cell", "options", "free"),
    [("lstm", DEEP | {"batch_first": True}, True), ("gru", DEEP, False)],
)
def test_the_dynamo_exporter_and_its_external_data(tmp_path, cell, options, free):
    model = model_of(cell, **options)
    path = exported(model, [X], tmp_path, dynamo=True, free=free)
    assert_close(loaded(path).predict(X), model(torch.tensor(X)))


def test_the_dynamo_exporters_unrolled_rnn_gets_a_remedy(tmp_path):
    with pytest.raises(rc.FormatError, match="dynamo=False"):
        loaded(exported(model_of("tanh"), [X], tmp_path, dynamo=True))


@pytest.mark.parametrize("dynamo", [False, True])
def test_an_initial_state_as_input(tmp_path, dynamo):
    model = model_of("lstm", lambda m, x, h, c: m.rnn(x, (h, c)), **DEEP)
    inputs = [X, normal(6, 2, 4, seed=1), normal(6, 2, 4, seed=2)]
    network = loaded(exported(model, inputs, tmp_path, dynamo))
    (y, (h, c)), theirs = network.rnn(X, inputs[1:]), model(*map(torch.tensor, inputs))
    for ours, expected in zip((y, h, c), (theirs[0], *theirs[1]), strict=True):
        assert_close(ours.numpy(), expected)
    assert "initial state" in network.notes[0]


@pytest.mark.parametrize("shape", [(1, 5, 3), (5, 1, 3), (1, 1, 3), (2, 2, 3), (5, 3)])
@pytest.mark.parametrize("batch_first", [False, True])
def test_the_layout_is_found_from_any_example(tmp_path, shape, batch_first):
    model = model_of("gru", batch_first=batch_first, **DEEP)
    x = X if len(shape) == 3 else X[:, 0]
    network = loaded(exported(model, [normal(*shape)], tmp_path))
    assert_close(network.predict(x), model(torch.tensor(x)))


@pytest.mark.parametrize(
    "options",
    [
        {"opset_version": 9},
        {"opset_version": 12},
        {"do_constant_folding": False},
        {"keep_initializers_as_inputs": True},
    ],
    ids=str,
)
def test_the_usual_tutorial_model_under_other_export_options(tmp_path, options):
    def forward(m, x):
        zeros = torch.zeros(6, x.size(0), 4)
        return m.head(m.extra(m.rnn(x, (zeros, zeros))[0][:, -1, :]))

    model = model_of("lstm", forward, torch.nn.Dropout(), batch_first=True, dropout=0.5, **DEEP)
    network = loaded(exported(model, [X], tmp_path, free=True, **options))
    assert_close(network.predict(X), model(torch.tensor(X)))


def test_weights_too_large_for_dynamo_to_fold_are_reordered_by_the_graph(tmp_path):
    layer = torch.nn.LSTM(3, 128).eval()
    network = loaded(exported(layer, [X], tmp_path, dynamo=True))
    assert_close(network.predict(X), layer(torch.tensor(X))[0])


READOUTS = {
    "last step": lambda m, x: m.head(m.rnn(x)[0][:, -1]),
    "final state": lambda m, x: m.head(torch.cat(list(m.rnn(x)[1][-2:]), -1)),
    "softmax": lambda m, x: m.head(m.rnn(x)[0][:, -1]).softmax(1),
    "log softmax": lambda m, x: m.head(m.rnn(x)[0]).log_softmax(-1),
    "sigmoid": lambda m, x: m.head(m.rnn(x)[0]).sigmoid(),
    "flattened": lambda m, x: m.head(m.rnn(x)[0].reshape(-1, 8)).view(len(x), x.shape[1], 6),
    "linear first": lambda m, x: m.head(m.rnn(m.extra(x))[0]),
}


@pytest.mark.parametrize("readout", READOUTS)
def test_readouts(tmp_path, readout):
    model = model_of("gru", READOUTS[readout], torch.nn.Linear(3, 3), batch_first=True, **DEEP)
    network = loaded(exported(model, [X], tmp_path))
    assert_close(network.predict(X), model(torch.tensor(X)))
    assert network.notes or readout == "flattened"


def test_two_linear_maps_in_onnx(tmp_path):
    model = model_of("gru", lambda m, x: m.extra(m.head(m.rnn(x)[0])), torch.nn.Linear(6, 2))
    assert_close(loaded(exported(model, [X], tmp_path)).predict(X), model(torch.tensor(X)))


def test_an_embedding_in_onnx(tmp_path):
    model = model_of("lstm", READOUTS["linear first"], torch.nn.Embedding(7, 3), batch_first=True)
    tokens = np.random.default_rng(0).integers(7, size=(2, 5))
    network = loaded(exported(model, [tokens], tmp_path, free=True))
    assert_close(network.predict(np.eye(7)[tokens]), model(torch.tensor(tokens)))


REFUSED = [
    ("Relu", lambda m, x: m.head(m.rnn(x)[0].relu())),
    ("Mul", lambda m, x: m.head(m.rnn(2 * x)[0])),
    ("ReduceMean", lambda m, x: m.head(m.rnn(x)[0].mean(0))),
    ("Add", lambda m, x: m.head(m.rnn(x)[0]) + x[..., :1]),
    ("reversed", lambda m, x: m.rnn(x.flip(0))[0]),
    ("sliced", lambda m, x: m.rnn(x[::2])[0]),
    ("window", lambda m, x: m.rnn(x[-100:])[0]),
    ("last step", lambda m, x: m.head(m.rnn(x)[0][0])),
    ("last step", lambda m, x: m.head(m.rnn(x)[0][4])),
    ("final h", lambda m, x: m.head(m.rnn(x)[1][1][-1])),
    ("axis=0", lambda m, x: m.head(m.rnn(x)[0]).softmax(0)),
    ("initial_h", lambda m, x: m.rnn(x, m.rnn(x)[1])[0]),
]


@pytest.mark.parametrize(("cause", "forward"), REFUSED)
def test_what_else_a_model_computes_is_refused(tmp_path, cause, forward):
    with pytest.raises(rc.FormatError, match=cause):
        loaded(exported(model_of("lstm", forward), [X], tmp_path, free=True))
