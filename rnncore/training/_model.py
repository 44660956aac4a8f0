from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import nn
from ..autograd import Tensor, no_grad
from ..autograd._tensor import TensorLike
from ..data import Task
from ..devices import Array
from ..nn._module import Seed
from ._settings import Settings

_VALUES_AT_ONCE = 4_000_000


class Model(nn.Module):
    """A recurrent layer `rnn`, and a linear readout `head` applied at every step."""

    def __init__(self, rnn: nn.RNN | nn.GRU | nn.LSTM, head: nn.Linear) -> None:
        self.rnn = rnn
        self.head = head

    def forward(self, input: TensorLike) -> Tensor:
        return self.head(self.rnn(input)[0])


def build_model(task: Task, settings: Settings, backend: str, seed: Seed) -> Model:
    sizes = (task.input_size, settings.hidden_size, task.output_size)
    names = ("num_layers", "dropout", "bidirectional", "dtype")
    options = {name: getattr(settings, name) for name in names}
    return build_network(settings.cell, *sizes, backend=backend, seed=seed, **options)


def build_network(cell: str, inputs: int, units: int, outputs: int, **options: Any) -> Model:
    """`options` are the recurrent layer's, and must include its seed."""
    layers: dict[str, type[nn.RNN | nn.GRU | nn.LSTM]] = {"gru": nn.GRU, "lstm": nn.LSTM}
    if cell == "relu":
        options["nonlinearity"] = "relu"
    rnn = layers.get(cell, nn.RNN)(inputs, units, **options)
    head = nn.Linear(
        units * (1 + rnn.bidirectional), outputs, dtype=rnn.dtype, seed=options["seed"]
    )
    return Model(rnn, head.to(rnn.device)).eval()


def predict(model: Model, inputs: ArrayLike) -> Array:
    """Outputs without dropout or gradients, a few sequences at a time to bound memory."""
    x, was_training = np.asarray(inputs), model.training
    pieces = 1
    if x.ndim == 3 and x.size:
        pieces = min(x[..., 0].size * model.head.in_features // _VALUES_AT_ONCE + 1, x.shape[1])
    try:
        model.eval()
        with no_grad(), np.errstate(over="ignore", invalid="ignore"):
            if pieces == 1:
                return model(x).numpy()
            return np.hstack([model(part).numpy() for part in np.array_split(x, pieces, axis=1)])
    finally:
        model.train(was_training)
