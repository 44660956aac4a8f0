"""The recurrent layers.

Shapes, with T steps, B sequences, L layers, D directions, H hidden units and P = proj_size or H:

    input    [T, B, input_size], or [B, T, input_size] if batch_first, or [T, input_size]
    output   the same, ending in D·P, the forward direction first
    h0, h_n  [L·D, B, P], or [L·D, P] for unbatched input
    c0, c_n  [L·D, B, H], or [L·D, H]

Dropout acts on the output of each layer but the last, in training mode only.

`backend="cupy"` or `"cudnn"` puts the layer on the GPU. With "cudnn" and float32, `precision` may
be "tf32" or "float16": tensors stay float32, and the arithmetic inside is rounded more coarsely.
"""

from numpy.typing import DTypeLike

from .._checks import flag, one_of
from ._module import Seed
from ._recurrent import Recurrent


class RNN(Recurrent):
    """Elman's network, with tanh or ReLU:

        h' = tanh(W_ih x + b_ih + W_hh h + b_hh)

    `output, h_n = layer(input, h0, lengths)`, with input [T, B, input_size], output [T, B, D·H]
    and states [L·D, B, H] for L layers and D directions.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: DTypeLike = "float32",
        backend: str = "auto",
        precision: str | None = None,
        seed: Seed = None,
    ) -> None:
        one_of("nonlinearity", nonlinearity, ("tanh", "relu"))
        super().__init__(
            "relu" if nonlinearity == "relu" else "tanh",
            *(input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional),
            *(0, dtype, backend, precision, seed),
        )

    @property
    def nonlinearity(self) -> str:
        return self._cell


class GRU(Recurrent):
    """The gated recurrent unit. Weights hold the gates' rows in the order r, z, n:

        r  = σ(W_ir x + b_ir + W_hr h + b_hr)
        z  = σ(W_iz x + b_iz + W_hz h + b_hz)
        n  = tanh(W_in x + b_in + r ⊙ (W_hn h + b_hn))    reset_after=True: PyTorch, cuDNN
        n  = tanh(W_in x + b_in + W_hn (r ⊙ h) + b_hn)    reset_after=False: the original form
        h' = (1 − z) ⊙ n + z ⊙ h

    `output, h_n = layer(input, h0, lengths)`, with input [T, B, input_size], output [T, B, D·H]
    and states [L·D, B, H] for L layers and D directions.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        reset_after: bool = True,
        dtype: DTypeLike = "float32",
        backend: str = "auto",
        precision: str | None = None,
        seed: Seed = None,
    ) -> None:
        super().__init__(
            "gru" if flag("reset_after", reset_after) else "gru_reset_before",
            *(input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional),
            *(0, dtype, backend, precision, seed),
        )

    @property
    def reset_after(self) -> bool:
        return self._cell == "gru"


class LSTM(Recurrent):
    """Long short-term memory. Weights hold the gates' rows in the order i, f, g, o:

        i  = σ(W_ii x + b_ii + W_hi h + b_hi)
        f  = σ(W_if x + b_if + W_hf h + b_hf)
        g  = tanh(W_ig x + b_ig + W_hg h + b_hg)
        o  = σ(W_io x + b_io + W_ho h + b_ho)
        c' = f ⊙ c + i ⊙ g
        h' = o ⊙ tanh(c'), multiplied by W_hr if proj_size > 0

    `output, (h_n, c_n) = layer(input, (h0, c0), lengths)`, with input [T, B, input_size], output
    [T, B, D·P], h [L·D, B, P] and c [L·D, B, H] for L layers, D directions and P = proj_size or H.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        *,
        dtype: DTypeLike = "float32",
        backend: str = "auto",
        precision: str | None = None,
        seed: Seed = None,
    ) -> None:
        super().__init__(
            "lstm",
            *(input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional),
            *(proj_size, dtype, backend, precision, seed),
        )
