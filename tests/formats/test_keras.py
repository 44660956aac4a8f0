"""Files that Keras 3 has just saved, against Keras's own outputs."""

import io
import json
import os
import zipfile

import numpy as np
import pytest

import rnncore as rc

from .common import assert_close, loaded, normal
from .test_damage import survives

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning"),
]
keras = L = None

X = normal(2, 5, 3)
SEQUENCES = {"return_sequences": True}


@pytest.fixture(autouse=True)
def _keras(torch, tmp_path, monkeypatch):
    global keras, L  # imported late, so that collecting these tests stays quick
    os.environ.setdefault("KERAS_BACKEND", "torch")
    keras = pytest.importorskip("keras")
    L = keras.layers
    monkeypatch.chdir(tmp_path)


def chain(layers, functional=False, shape=(None, 3)):
    y = x = keras.Input(shape)
    if not functional:
        return keras.Sequential([x, *layers])
    for layer in layers:
        y = layer(y)
    return keras.Model(x, y)


def file_of(model):
    """Random weights everywhere: Keras starts biases at zero, which would hide their order."""
    model.set_weights([normal(*w.shape, seed=k) / 2 for k, w in enumerate(model.weights)])
    model.save("model.keras")
    return "model.keras"


def output(model, x=X):
    return model(x, training=False).detach().numpy()


CELLS = [
    ("SimpleRNN", {}),
    ("SimpleRNN", {"activation": "relu"}),
    ("GRU", {}),
    ("GRU", {"reset_after": False}),
    ("LSTM", {}),
]


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize(("kind", "options"), CELLS)
def test_each_cell_alone_stacked_and_in_both_directions(kind, options, functional):
    def cell(**more):
        return getattr(L, kind)(4, **options, **more)

    def both(**more):
        return L.Bidirectional(cell(**more))

    for layers in (
        [cell(use_bias=False)],
        [cell(dropout=0.5, name="z", **SEQUENCES), L.Dropout(0.5), cell(name="a"), L.Dense(2)],
        [both(**SEQUENCES), both(use_bias=False, **SEQUENCES), L.TimeDistributed(L.Dense(2))],
        [L.Dense(6), both(), L.Dense(3, "softmax", use_bias=False)],
    ):
        model = chain(layers, functional)
        assert_close(loaded(file_of(model)).predict(X), output(model))


@pytest.mark.parametrize("functional", [False, True])
def test_a_compiled_text_model(functional):
    layers = [L.Embedding(7, 3), L.SpatialDropout1D(0.2), L.LSTM(4), L.Dense(1)]
    model = chain([*layers, L.Activation("sigmoid")], functional, (None,))
    tokens = np.random.default_rng(0).integers(7, size=(2, 5))
    model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
    model.train_on_batch(tokens, np.ones((2, 1)))
    network = loaded(file_of(model))
    assert_close(network.predict(np.eye(7)[tokens]), output(model, tokens))
    assert (network.reads, network.activation) == ("final_state", "sigmoid")


@pytest.mark.parametrize("biases", [(True, True, True), (True, False, False), (False,) * 3])
def test_linear_maps_in_a_row_are_one_readout(biases):
    dense = [L.Dense(units, use_bias=bias) for units, bias in zip((3, 5, 2), biases, strict=True)]
    model = chain([L.LSTM(4), *dense, L.Softmax()])
    network = loaded(file_of(model))
    assert_close(network.predict(X), output(model))
    assert network.forward["Readout"].endswith(f"{dense[2].name!r} on the final state")
    assert network.forward["Activation"] == "softmax after the readout"


@pytest.mark.parametrize("functional", [False, True])
def test_a_model_that_cannot_be_read_whole_offers_its_layers(functional):
    embedding, wide = L.Embedding(7, 3, name="words"), L.LSTM(6, name="wide", **SEQUENCES)
    narrow, head = L.LSTM(3, name="narrow"), [L.Dense(4, "relu"), L.Dense(1)]
    layers = [embedding, L.Dropout(0.5), wide, L.Dropout(0.5), narrow, *head]
    with pytest.raises(rc.formats.AmbiguousFormat, match="prefix='narrow'") as caught:
        loaded(file_of(chain(layers, functional, (None,))))
    first, second = (loaded("model.keras", prefix=p) for p in caught.value.choices.values())
    tokens = np.random.default_rng(0).integers(7, size=(2, 5))
    between = output(wide, embedding(tokens))
    assert_close(first.predict(np.eye(7)[tokens]), between)
    assert_close(second.predict(between), output(narrow, between))
    assert first.forward["Left out"].startswith("'narrow', 'dense")
    assert "inside the model" in second.forward["Input"]
    with pytest.raises(rc.FormatError, match="'wide' cannot be left out"):
        loaded("model.keras", prefix=["words", "narrow"])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_keeps_its_values(dtype):
    model = chain([L.SimpleRNN(4, dtype=dtype, recurrent_initializer="zeros")])
    ours = loaded(file_of(model)).rnn.weight_ih_l0.numpy()
    np.testing.assert_array_equal(ours.T, model.weights[0].value.detach().float().numpy())


REFUSED = [
    ("go_backwards=True", lambda: [L.GRU(4, go_backwards=True)]),
    ("activation='relu'", lambda: [L.LSTM(4, activation="relu")]),
    ("activation='sigmoid'", lambda: [L.SimpleRNN(4, activation="sigmoid")]),
    ("hard_sigmoid", lambda: [L.LSTM(4, recurrent_activation="hard_sigmoid")]),
    *(
        (f"merge_mode={mode!r}", lambda mode=mode: [L.Bidirectional(L.GRU(4), merge_mode=mode)])
        for mode in ("sum", "mul", "ave")
    ),
    (
        "backward_layer",
        lambda: [L.Bidirectional(L.GRU(4), backward_layer=L.LSTM(4, go_backwards=True))],
    ),
    ("one kind and size", lambda: [L.GRU(4, **SEQUENCES), L.GRU(5)]),
    ("one kind and size", lambda: [L.Bidirectional(L.GRU(4, **SEQUENCES)), L.GRU(4)]),
    ("Masking", lambda: [L.Masking(), L.GRU(4)]),
    ("LayerNormalization", lambda: [L.GRU(4), L.LayerNormalization()]),
    ("RNN layer", lambda: [L.RNN(L.GRUCell(4))]),
    ("'second'", lambda: [L.GRU(4), L.Dense(4, "relu"), L.Dense(1, name="second")]),
    ("relu in", lambda: [L.Dense(4, "relu"), L.GRU(4)]),
    ("gelu", lambda: [L.GRU(4), L.Dense(4, "gelu")]),
    ("lora_rank", lambda: [L.GRU(4), L.Dense(4, lora_rank=2)]),
    ("axis=1", lambda: [L.GRU(4, **SEQUENCES), L.Dense(4), L.Softmax(1)]),
    ("custom class", lambda: [type("GRU", (L.GRU,), {"__module__": "mine"})(4)]),
    ("no RNN", lambda: [L.Dense(4)]),
]


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize(("cause", "layers"), REFUSED)
def test_unsupported_layers_and_options_are_refused_by_name(cause, layers, functional):
    with pytest.raises(rc.FormatError, match=cause):
        loaded(file_of(chain(layers(), functional)))


def test_other_wiring_is_refused_and_one_layer_can_be_picked():
    x, h0 = keras.Input((None, 3)), keras.Input((4,))
    first, second = L.GRU(4, **SEQUENCES), L.GRU(4, name="second", **SEQUENCES)
    _, state = L.GRU(4, return_state=True)(x)
    square = L.GRU(3, **SEQUENCES)
    for model in (
        keras.Model([x, h0], first(x, initial_state=h0)),
        keras.Model(x, L.Dense(1)(state)),
        keras.Model(x, square(square(x))),
        keras.Model(x, L.GRU(4, dropout=0.5)(x, training=True)),
        keras.Model(x, [first(x), second(x)]),
    ):
        with pytest.raises(rc.FormatError, match="supported"):
            loaded(file_of(model))
    assert_close(loaded("model.keras", prefix="second").predict(X), output(second))
    with pytest.raises(rc.FormatError, match="mask_zero"):
        loaded(file_of(chain([L.Embedding(7, 3, mask_zero=True), L.GRU(4)], shape=(None,))))


@pytest.fixture
def members():
    model = chain([L.Bidirectional(L.GRU(2)), L.Dense(1)], functional=True)
    with zipfile.ZipFile(file_of(model)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize("cause", ["link", "external", "virtual", "above the limit", "entries"])
def test_hdf5_cannot_reach_other_files_or_claim_all_memory(members, tmp_path, cause):
    import h5py

    (tmp_path / "other").write_bytes(bytes(4))
    with h5py.File("other.h5", "w") as other:
        other["bias"] = np.zeros(1, np.float32)
    (tmp_path / "weights.h5").write_bytes(members["model.weights.h5"])
    with h5py.File("weights.h5", "r+") as file:
        group = file["layers/dense/vars"]
        del group["1"]
        if cause == "link":
            group["1"] = h5py.ExternalLink("other.h5", "bias")
        elif cause == "external":
            group.create_dataset("1", (1,), "f4", external=[("other", 0, 4)])
        elif cause == "virtual":
            layout = h5py.VirtualLayout((1,), "f4")
            layout[:] = h5py.VirtualSource("other.h5", "bias", (1,))
            group.create_virtual_dataset("1", layout)
        elif cause == "entries":
            group["1"] = group
        else:
            group.create_dataset("1", (10**6, 10**6), "f4")
    members["model.weights.h5"] = (tmp_path / "weights.h5").read_bytes()
    with pytest.raises(rc.FormatError, match=cause):
        loaded(zipped(members), ".keras")


def test_older_keras_files_get_a_remedy(members):
    with pytest.raises(rc.FormatError, match="save it again"):
        loaded(members["model.weights.h5"], "model.h5")
    members["metadata.json"] = json.dumps({"keras_version": "2.15.0"})
    with pytest.raises(rc.FormatError, match=r"Keras 2\.15"):
        loaded(zipped(members), ".keras")


def test_damaged_keras_files(members):
    survives(zipped(members), ".keras", checksummed=True)
    for name in ("config.json", "model.weights.h5"):
        survives(members[name], ".keras", wrap=lambda data, n=name: zipped(members | {n: data}))
