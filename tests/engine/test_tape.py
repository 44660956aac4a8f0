import gc
import threading
import weakref

import numpy as np
import pytest
from cases import make_layer, numerical_slope

import rnncore as rc

OPERATIONS = {
    "add": (lambda a, b: a + b, (3, 1, 4), (2, 1)),
    "subtract": (lambda a, b: 2 - a - b, (3, 4), (4,)),
    "multiply": (lambda a, b: np.full(4, 2.0) * a * b * a, (3, 4), ()),
    "divide": (lambda a, b: a / b + 1 / a, (1, 4), (3, 1)),
    "power": (lambda a: -(a**3) + a**-0.5 + a**0, (5,)),
    "matmul": (lambda a, b: a @ b, (2, 1, 3, 4), (5, 4, 2)),
    "matrix-vector": (lambda a, b: a @ b, (2, 3, 4), (4,)),
    "vector-matrix": (lambda a, b: a @ b, (3,), (2, 3, 4)),
    "dot": (lambda a, b: a @ b + np.ones(4) @ b, (4,), (4,)),
    "sum": (lambda a: a.sum(1) + a.sum((0, -1)).sum(), (2, 3, 4)),
    "mean": (lambda a: a.mean(-1) * a.mean(), (2, 3)),
    "reshape": (lambda a: a.reshape(4, -1).T.reshape((6, 2)), (2, 6)),
    "slice": (lambda a: a[::-1, None, 1] * a[0, 2], (3, 4)),
    "repeated index": (lambda a: a[[0, 2, 0], 1:], (3, 4)),
    "boolean index": (lambda a: a[np.array([True, False, True])], (3, 4)),
}
METHODS = {
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.maximum(x, 0),
    "exp": np.exp,
    "log": np.log,
}


@pytest.fixture(params=["cpu", "standin", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "standin":
        request.getfixturevalue("standin_gpu")
        return "cuda"
    return request.param


def check(ours, reference, values, device):
    rng = np.random.default_rng(1)
    tensors = [rc.tensor(value, requires_grad=True, device=device) for value in values]
    y = ours(*tensors)
    np.testing.assert_allclose(y.numpy(), reference(*values), rtol=1e-12, strict=True)
    upstream = rng.normal(size=y.shape)
    y.backward(upstream)
    for k, (value, leaf) in enumerate(zip(values, tensors, strict=True)):
        direction = rng.normal(size=value.shape)

        def loss(v, k=k):
            return (reference(*values[:k], v, *values[k + 1 :]) * upstream).sum()

        assert (leaf.grad.shape, leaf.grad.device) == (value.shape, device)
        slope = numerical_slope(loss, value, direction)
        assert (leaf.grad.numpy() * direction).sum() == pytest.approx(slope, 1e-6)


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations(name, device):
    function, *shapes = OPERATIONS[name]
    rng = np.random.default_rng(0)
    check(function, function, [np.asarray(rng.uniform(0.5, 2, s)) for s in shapes], device)


@pytest.mark.parametrize("name", METHODS)
def test_elementwise_methods(name, device):
    values = np.random.default_rng(0).uniform(0.1 if name == "log" else -3, 3, (3, 4))
    check(lambda x: getattr(x, name)(), METHODS[name], [values], device)


def test_transpose_and_keepdim(device):
    check(
        lambda a: a.transpose(0, 2) * a.sum(1, keepdim=True).transpose(0, 2),
        lambda a: (a * a.sum(1, keepdims=True)).swapaxes(0, 2),
        [np.random.default_rng(0).normal(size=(2, 3, 4))],
        device,
    )


def test_dtypes():
    assert rc.tensor([1, 2]).dtype == rc.tensor(0.5).dtype == np.float32
    assert rc.tensor(np.zeros(2)).dtype == np.float64
    assert (rc.tensor([1.0]) * np.ones(1)).dtype == np.float32
    with pytest.raises(TypeError, match=r"float32, got a float64 tensor"):
        rc.tensor([1.0]) + rc.tensor(np.ones(1))
    with pytest.raises(TypeError, match="real numbers"):
        rc.tensor(["1"])


def test_gradients_accumulate_until_cleared():
    x = rc.tensor([1.0, 2.0], requires_grad=True)
    for _ in range(2):
        (x * x).sum().backward()
    assert x.grad.numpy().tolist() == [4, 8]


def test_a_long_graph_does_not_overflow_the_stack():
    x = total = rc.tensor(1.0, requires_grad=True)
    for _ in range(20_000):
        total = total + x
    total.backward()
    assert x.grad.item() == 20_001


def test_backward_frees_the_graph_and_cannot_run_twice():
    x = rc.tensor([3.0], requires_grad=True)
    middle = x * 2
    loss, alive = (middle * middle).sum(), weakref.ref(middle)
    del middle
    gc.disable()
    try:
        loss.backward()
        assert alive() is None
    finally:
        gc.enable()
    with pytest.raises(RuntimeError, match="already ran"):
        (loss + x.sum()).backward()
    assert x.grad.item() == 24


def test_changing_values_cannot_corrupt_a_pending_gradient(backend):
    def gradient(meddle):
        layer, values, lengths = make_layer("gru", backend=backend), np.ones((4, 1, 3)), [3]
        y, _ = layer(values, lengths=lengths)
        if meddle:
            values[:], lengths[0] = 9, 1
            y.numpy()[:] = 0
            layer.reset_parameters()
            if y.device == "cpu":  # CuPy has no read-only arrays
                with pytest.raises(ValueError, match="read-only"):
                    y.data[0] = 0
        (y * y).sum().backward()
        return layer.weight_ih_l0.grad.numpy()

    np.testing.assert_array_equal(gradient(True), gradient(False))


def test_no_grad_is_per_thread():
    x, seen = rc.tensor(1.0, requires_grad=True), []
    with rc.no_grad():
        other = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        other.start()
        other.join()
        assert not (x * 2).requires_grad
    assert seen == [True]
    assert (x * 2).requires_grad
    assert not (x.detach() * 2).requires_grad


def test_misuse_is_explained():
    x = rc.tensor([1.0, 2.0], requires_grad=True)
    with pytest.raises(ValueError, match=r"single number, got shape \(2,\)"):
        (x * 2).backward()
    with pytest.raises(RuntimeError, match="requires_grad"):
        x.detach().sum().backward()
    with pytest.raises(TypeError, match=r"\.numpy\(\)"):
        np.asarray(x)
