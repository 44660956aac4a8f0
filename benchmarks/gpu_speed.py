"""Forward plus backward in float32: our two GPU back ends beside PyTorch's cuDNN.

benchmarks/gpu.py runs this. It fails if results differ or a speed target is missed.
"""

import importlib
import itertools
import statistics
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import rnncore as rc
from rnncore.analysis._comparison.timing import median_seconds
from rnncore.devices import Array

# Steps, batch, inputs, hidden units.
SHAPES = ((50, 1, 3, 16), (50, 32, 3, 16), (100, 32, 8, 32), (100, 64, 8, 64), (100, 64, 64, 256))
Work = Callable[[], Any]  # one forward and backward pass, returning dL/dx


def ours(layer: Any, inputs: Array, upstream: Array) -> Work:
    x = rc.tensor(inputs, requires_grad=True, device=layer.device)
    return _pass(layer, x, rc.tensor(upstream, device=layer.device))


def theirs(torch: Any, like: Any, inputs: Array, upstream: Array) -> Work:
    torch.backends.cudnn.allow_tf32 = False
    layer = getattr(torch.nn, type(like).__name__)(like.input_size, like.hidden_size)
    layer.load_state_dict({name: torch.tensor(v) for name, v in like.state_dict().items()})
    x = torch.tensor(inputs, requires_grad=True, device=like.device)
    return _pass(layer.to(like.device), x, torch.tensor(upstream, device=like.device))


def _pass(layer: Any, x: Any, dy: Any) -> Work:
    def work() -> Any:
        layer.zero_grad()
        x.grad = None
        layer(x)[0].backward(dy)
        return x.grad

    return work


def time_shape(
    kind: str, shape: tuple[int, ...], names: tuple[str, ...], torch: Any
) -> dict[str, float]:
    steps, batch, inputs, units = shape
    rng = np.random.default_rng(0)
    x, dy = (rng.normal(size=(steps, batch, n)).astype("float32") for n in (inputs, units))
    layers = {name: getattr(rc.nn, kind)(inputs, units, backend=name, seed=0) for name in names}
    works = {name: ours(layer, x, dy) for name, layer in layers.items()}
    if torch:
        works["pytorch"] = theirs(torch, layers[names[0]], x, dy)
    expected = ours(getattr(rc.nn, kind)(inputs, units, backend="numpy", seed=0), x, dy)().numpy()
    for name, work in works.items():
        if not np.abs(work().to("cpu").numpy() - expected).max() <= 1e-4 * np.abs(expected).max():
            raise ArithmeticError(f"{name} gives a wrong gradient")
    device = layers[names[0]].device
    rounds = [
        {name: median_seconds(work, device, 0.05) for name, work in works.items()} for _ in range(3)
    ]
    return {name: statistics.median(times[name] for times in rounds) for name in works}


def missed_targets(units: int, times: dict[str, float]) -> list[str]:
    best_cudnn = min(times["cudnn"], times.get("pytorch", np.inf))
    targets = {
        "cudnn is over 10% slower than PyTorch": times["cudnn"] > 1.1 * best_cudnn,
        "cupy is slower than cuDNN": units <= 64 and times["cupy"] > best_cudnn,
    }
    return [target for target, missed in targets.items() if missed]


def main() -> int:
    if reason := rc.devices.why_no_gpu():
        sys.exit(reason)
    torch, failed = _torch_with_cuda(), False
    print(
        rc.devices.gpu_info(), f"PyTorch {torch.__version__}" if torch else "no PyTorch with CUDA"
    )
    print("| Cell | Shape | cupy ms | cudnn ms | PyTorch ms | Missed |\n|---|---|---|---|---|---|")
    for kind, shape in itertools.product(("RNN", "GRU", "LSTM"), SHAPES):
        try:
            times = time_shape(kind, shape, ("cupy", "cudnn"), torch)
            missed = missed_targets(shape[-1], times)
        except Exception as error:  # carry on, so that one run shows every shape
            times, missed = {}, [f"{type(error).__name__}: {error}"]
        cells = (f"{1e3 * times.get(name, np.nan):.3f}" for name in ("cupy", "cudnn", "pytorch"))
        print(f"| {kind} | {shape} | {' | '.join(cells)} | {'; '.join(missed)} |")
        failed |= bool(missed)
    return int(failed)


def _torch_with_cuda() -> Any:
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return None
    return torch if torch.cuda.is_available() else None


if __name__ == "__main__":
    sys.exit(main())
