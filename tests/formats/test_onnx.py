"""Graphs built by hand and our own exports, against onnxruntime and ONNX's reference evaluator."""

from itertools import permutations

import numpy as np
import onnx
import pytest

import rnncore as rc
from rnncore import nn

from .common import CELLS, assert_close, assert_same, loaded, make, normal, saved
from .test_damage import survives

onnxruntime = pytest.importorskip("onnxruntime")
node = onnx.helper.make_node

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
X = normal(5, 2, 3)


def weights(op, directions=1, inputs=3, units=4, tag=""):
    rows = GATES[op] * units
    shapes = {"W": (rows, inputs), "R": (rows, units), "B": (2 * rows,)}
    return {
        name + tag: normal(directions, *shape, seed=[ord(c) for c in name + tag]) / 2
        for name, shape in shapes.items()
    }


def graph(nodes, constants, shape=("a", "b", 3), outputs=("Y",), inputs=()):
    value = onnx.helper.make_tensor_value_info
    body = onnx.helper.make_graph(
        nodes,
        "test",
        [value("X", 1, shape), *(value(*spec) for spec in inputs)],
        [value(name, 1, None) for name in outputs],
        [onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in constants.items()],
    )
    opsets = [onnx.helper.make_opsetid("", 14)]
    return onnx.helper.make_model(body, opset_imports=opsets, ir_version=8).SerializeToString()


def single(op, more=(), constants=None, inputs=(), shape=("a", "b", 3), **attributes):
    directions = 1 + (attributes.get("direction") == "bidirectional")
    cell = node(op, ["X", "W", "R", "B", *more], ["Y"], **{"hidden_size": 4} | attributes)
    return graph([cell], weights(op, directions) | (constants or {}), shape, inputs=inputs)


def run(data, **feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(data, options).run(None, feeds)


def joined(Y):
    return np.concatenate(Y.swapaxes(0, 1), axis=-1)


FORMS = [("RNN", {}), ("LSTM", {}), *(("GRU", {"linear_before_reset": k}) for k in (0, 1))]


@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
@pytest.mark.parametrize(("op", "attributes"), [*FORMS, ("RNN", {"activations": ["Relu"]})])
def test_a_node_with_lengths_and_a_state_matches_onnxruntime(op, attributes, direction):
    directions = 1 + (direction == "bidirectional")
    attributes = {k: v * directions if k == "activations" else v for k, v in attributes.items()}
    inputs = [("lengths", 6, ["b"]), ("h0", 1, [directions, "b", 4])]
    data = single(op, ["lengths", "h0"], inputs=inputs, direction=direction, **attributes)
    lengths, h0 = np.array([2, 5], np.int32), normal(directions, 2, 4)
    network = loaded(data, ".onnx")
    ours = network.rnn(X, (h0, 0 * h0) if op == "LSTM" else h0, lengths)[0].numpy()
    assert_close(ours, joined(run(data, X=X, lengths=lengths, h0=h0)[0]))
    assert len(network.notes) == 2


@pytest.mark.parametrize(("op", "attributes"), FORMS)
def test_the_batch_major_layout_matches_the_reference_evaluator(op, attributes):
    from onnx.reference import ReferenceEvaluator

    data = single(op, layout=1, **attributes)
    [Y] = ReferenceEvaluator(data).run(None, {"X": X})
    network = loaded(data, ".onnx")
    assert network.rnn.batch_first
    assert_close(network.predict(X), Y.reshape(5, 2, 4))


def test_the_batch_major_layout_in_both_directions_with_a_readout_of_the_final_state():
    """onnxruntime runs only layout 0, so it gets the twin graph that the specification gives."""

    def build(layout):
        options = {"hidden_size": 4, "direction": "bidirectional", "layout": layout}
        nodes = [
            node("LSTM", ["X", "W", "R", "B"], ["", "h"], **options),
            node("Transpose", ["h"], ["by_sequence"], perm=[0, 1, 2] if layout else [1, 0, 2]),
            node("Flatten", ["by_sequence"], ["last"]),
            node("MatMul", ["last", "A"], ["Y"]),
        ]
        return graph(nodes, weights("LSTM", 2) | {"A": normal(8, 3)})

    assert_close(loaded(build(1), ".onnx").predict(X), run(build(0), X=X.swapaxes(0, 1))[0])


@pytest.mark.parametrize(
    ("op", "options", "cause"),
    [
        ("GRU", {"direction": "reverse"}, "direction='reverse'"),
        ("GRU", {"clip": 3.0}, "clip=3"),
        ("GRU", {"layout": 2}, "layout=2"),
        ("GRU", {"hidden_size": 5}, "shape"),
        ("GRU", {"activations": ["HardSigmoid", "Tanh"]}, "HardSigmoid"),
        ("RNN", {"activations": ["Relu", "Tanh"], "direction": "bidirectional"}, "activations"),
        ("RNN", {"activation_alpha": [0.1]}, "activation_alpha"),
        ("RNN", {"linear_before_reset": 1}, "linear_before_reset"),
        ("RNN", {"domain": "com.example"}, "com.example.RNN"),
        ("LSTM", {"input_forget": 1}, "input_forget"),
        ("LSTM", {"more": ["", "", "", "P"], "constants": {"P": normal(1, 12)}}, "peephole"),
        ("LSTM", {"more": ["", "", "c"], "constants": {"c": normal(1, 2, 4)}}, "initial_c"),
        ("GRU", {"more": ["", "h"], "constants": {"h": normal(1, 2, 4)}}, "initial_h"),
        ("GRU", {"more": ["n"], "constants": {"n": np.int32([2, 5])}}, "sequence_lens"),
        ("GRU", {"shape": (10**6, 10**6, 3)}, "above the limit"),
    ],
)
def test_unsupported_options_are_refused_by_name(op, options, cause):
    with pytest.raises(rc.FormatError, match=cause):
        loaded(single(op, **options), ".onnx")


def test_options_that_change_nothing_are_accepted():
    zeros = {"h": np.zeros((1, 2, 4), np.float32), "P": np.zeros((1, 12), np.float32)}
    constants, activations = zeros | {"n": np.int32([5, 5])}, ["Sigmoid", "Tanh", "Tanh"]
    data = single("LSTM", ["n", "h", "h", "P"], constants, shape=X.shape, activations=activations)
    assert_close(loaded(data, ".onnx").predict(X), joined(run(data, X=X)[0]))


def stack(perm, second="GRU", units=4):
    both = {"direction": "bidirectional"}
    nodes = [
        node("GRU", ["X", "W", "R", "B"], ["first"], hidden_size=4, **both),
        node("Transpose", ["first"], ["moved"], perm=perm),
        node("Reshape", ["moved", "shape"], ["joined"]),
        node(second, ["joined", "W2", "R2"], ["Y"], hidden_size=units, **both),
    ]
    constants = weights("GRU", 2) | weights(second, 2, 8, units, "2") | {"shape": [5, 2, 8]}
    return graph(nodes, constants, X.shape)


def test_the_glue_between_layers_is_checked_not_assumed():
    """All 24 transposes give a graph that runs, and only one of them is a stack."""
    for perm in permutations(range(4)):
        if perm == (0, 2, 1, 3):
            expected = joined(run(stack(perm), X=X)[0])
            assert_close(loaded(stack(perm), ".onnx").predict(X), expected)
        else:
            with pytest.raises(rc.FormatError, match="rearranged"):
                loaded(stack(perm), ".onnx")


@pytest.mark.parametrize("second", [("LSTM", 4), ("GRU", 5)])
def test_a_mixed_stack_is_refused(second):
    with pytest.raises(rc.FormatError, match="one kind and size"):
        loaded(stack((0, 2, 1, 3), *second), ".onnx")


@pytest.mark.parametrize(
    ("producer", "remedy", "wrong"),
    [("tf2onnx", ".keras file", "dynamo"), ("pytorch", "state dict", "keras")],
)
def test_a_loop_is_refused_with_advice_for_the_tool_that_wrote_it(producer, remedy, wrong):
    loop = node("Loop", ["", "", "X"], ["Y"], body=onnx.GraphProto())
    model = onnx.ModelProto.FromString(graph([loop], {}))
    model.producer_name = producer
    with pytest.raises(rc.FormatError, match=f"Loop node, which is not read.*{remedy}") as caught:
        loaded(model.SerializeToString(), ".onnx")
    assert wrong not in str(caught.value)


def test_gemm_is_read_with_its_scales_and_two_readouts_are_refused():
    nodes = [
        node("GRU", ["X", "W", "R", "B"], ["", "h"], hidden_size=4),
        node("Squeeze", ["h", "axes"], ["last"]),
        node("Gemm", ["last", "A", "a"], ["Y"], alpha=2.0, beta=0.5),
        node("MatMul", ["last", "A"], ["Z"]),
    ]
    constants = weights("GRU") | {"axes": [0], "A": normal(4, 4), "a": normal(1, 4)}
    data = graph(nodes, constants)
    assert_close(loaded(data, ".onnx").predict(X), run(data, X=X)[0])
    with pytest.raises(rc.FormatError, match="branches"):
        loaded(graph(nodes, constants, outputs=("Y", "Z")), ".onnx")


def test_a_huge_constant_is_refused_before_it_is_made():
    nodes = [
        node("ConstantOfShape", ["shape"], ["W"]),
        node("RNN", ["X", "W", "W"], ["Y"], hidden_size=10**6),
    ]
    with pytest.raises(rc.FormatError, match="above the limit"):
        loaded(graph(nodes, {"shape": [1, 10**6, 10**6]}), ".onnx")


def test_external_data_comes_only_from_beside_the_model(tmp_path):
    path = tmp_path / "model.onnx"
    model = onnx.load_from_string(single("GRU"))
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    assert_same(loaded(path).rnn, loaded(single("GRU"), ".onnx").rnn)
    with pytest.raises(rc.FormatError, match="external_data=False"):
        loaded(path.read_bytes(), ".onnx")
    (inner := tmp_path / "inner").mkdir()
    (inner / "link").symlink_to(tmp_path / "data")
    (inner / "short").write_bytes((tmp_path / "data").read_bytes()[:-1])
    for location in ("../data", str(tmp_path / "data"), "link", "absent", "short"):
        for tensor in model.graph.initializer:
            tensor.external_data[0].value = location
        (inner / "model.onnx").write_bytes(model.SerializeToString())
        with pytest.raises(rc.FormatError, match=r"own folder|incomplete"):
            loaded(inner / "model.onnx")


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize(
    "options",
    [{"bias": False}, {"num_layers": 3, "bidirectional": True}, {"batch_first": True}],
    ids=str,
)
def test_onnxruntime_reproduces_an_export_at_any_size(cell, options):
    layer = make(cell, **options)
    head = nn.Linear(4 * (1 + layer.bidirectional), 6, layer.bias, seed=0)
    alone, with_head = saved(layer, ".onnx"), saved(layer, ".onnx", head=head)
    for x in (X, normal(1, 9, 3)):
        y, state = layer(x)
        ours = [y, *state] if cell == "lstm" else [y, state]
        for tensor, theirs in zip(ours, run(alone, input=x), strict=True):
            assert_close(tensor.numpy(), theirs)
        assert_close([head(y).numpy()], run(with_head, input=x))
    for data in (alone, with_head):
        onnx.checker.check_model(data, full_check=True)
        assert_same(loaded(data, ".onnx").rnn, layer)
    assert_same(loaded(with_head, ".onnx").head, head)


def test_a_float64_run_exports_as_float32_and_loads_into_another():
    first, second = (
        rc.Run("flipflop", cell="lstm", dtype="float64", backend="numpy", seed=k) for k in (0, 1)
    )
    data = saved(first.model.rnn, ".onnx", head=first.model.head)
    assert_close(run(data, input=X)[0], first.predict(X))
    rc.formats.load_into(second.model, data, name=".onnx")
    assert_close(second.predict(X), first.predict(X))


def test_a_whole_runs_export_points_to_the_files_that_open(tmp_path):
    run = rc.Run("vowels", hidden_size=2, backend="numpy")
    for suffix in (".onnx", ".safetensors"):
        run.export(tmp_path / f"run{suffix}")
    with pytest.raises(rc.FormatError, match=r"whole run.*\.safetensors export"):
        loaded(tmp_path / "run.onnx")
    assert loaded(tmp_path / "run.safetensors").head.out_features == 9


def test_damaged_graphs():
    layer = make("lstm", 1, 1, num_layers=2, bidirectional=True, batch_first=True)
    survives(saved(layer, ".onnx", head=nn.Linear(2, 1, seed=0)), ".onnx")
    survives(saved(layer, ".onnx"), ".onnx")
