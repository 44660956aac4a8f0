"""Update rules, matching PyTorch's step for step."""

from collections.abc import Iterable, Mapping

import numpy as np

from .._checks import real_number
from ..autograd import Tensor
from ..autograd._tensor import as_tensor, constant
from ..devices import Array, namespace, to_device, to_numpy


class Optimizer:
    """Moves parameters against their gradients. Set `lr` between steps to follow a schedule."""

    _memory_names: tuple[str, ...] = ()

    def __init__(self, params: Iterable[Tensor], lr: float) -> None:
        self.lr = real_number("lr", lr)
        self._parameters = [params] if isinstance(params, Tensor) else list(params)
        if not self._parameters or not all(isinstance(p, Tensor) for p in self._parameters):
            raise TypeError("expected one or more tensors to optimise, such as model.parameters()")
        if len(set(self._parameters)) < len(self._parameters):
            raise ValueError("a parameter was given twice, and would be updated twice a step")
        self._steps = [0] * len(self._parameters)
        self._memory = [
            {name: namespace(p.data).zeros_like(p.data) for name in self._memory_names}
            for p in self._parameters
        ]

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        for k, parameter in enumerate(self._parameters):
            if parameter.grad is not None:
                self._steps[k] += 1
                memory = self._memory[k]
                for name in memory:  # the model may have moved since the last step
                    memory[name] = to_device(memory[name], parameter.device)
                direction = self._direction(parameter.grad.data, memory, self._steps[k])
                parameter.data = constant(parameter.data - float(self.lr) * direction)

    def _direction(self, gradient: Array, memory: dict[str, Array], step: int) -> Array:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Array]:
        """What the optimiser has accumulated, as NumPy arrays by name."""
        arrays = {"steps": np.array(self._steps, dtype=np.int64)}
        for k, memory in enumerate(self._memory):
            arrays |= {f"{k}.{name}": to_numpy(values) for name, values in memory.items()}
        return arrays

    def load_state_dict(self, state_dict: Mapping[str, Array]) -> None:
        expected = {name: values.shape for name, values in self.state_dict().items()}
        given = {name: np.shape(values) for name, values in state_dict.items()}
        if given != expected:
            raise ValueError(f"expected an optimiser state with shapes {expected}, got {given}")
        self._memory = [
            {
                name: as_tensor(state_dict[f"{k}.{name}"], p, name).data
                for name in self._memory_names
            }
            for k, p in enumerate(self._parameters)
        ]
        self._steps = [int(count) for count in state_dict["steps"]]


class SGD(Optimizer):
    """v ← momentum · v + g, then w ← w − lr · v."""

    _memory_names = ("momentum_buffer",)

    def __init__(self, params: Iterable[Tensor], lr: float = 1e-3, momentum: float = 0.0) -> None:
        super().__init__(params, lr)
        self.momentum = real_number("momentum", momentum, 0, 1)

    def _direction(self, gradient: Array, memory: dict[str, Array], step: int) -> Array:
        if not self.momentum:
            return gradient
        memory["momentum_buffer"] = self.momentum * memory["momentum_buffer"] + gradient
        return memory["momentum_buffer"]


class Adam(Optimizer):
    """w ← w − lr · m / (√v + eps), where m and v are running means of g and g²."""

    _memory_names = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, lr)
        self.betas = tuple(real_number("betas", beta, 0, 1) for beta in betas)
        if len(self.betas) != 2 or 1 in self.betas:
            raise ValueError(f"betas must be two numbers below 1, got {betas!r}")
        self.eps = real_number("eps", eps)

    def _direction(self, gradient: Array, memory: dict[str, Array], step: int) -> Array:
        beta1, beta2 = self.betas
        m = memory["exp_avg"] = beta1 * memory["exp_avg"] + (1 - beta1) * gradient
        v = memory["exp_avg_sq"] = beta2 * memory["exp_avg_sq"] + (1 - beta2) * gradient**2
        # Both means start at zero, and these divisions undo that bias.
        m, v = m / (1 - beta1**step), v / (1 - beta2**step)
        return m / (namespace(v).sqrt(v) + self.eps)
