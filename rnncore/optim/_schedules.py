import math


def cosine_decay(step: int, steps: int, start: float, end: float = 0.0) -> float:
    """The learning rate at `step`: half a cosine from `start` to `end`, which it then keeps."""
    return end + (start - end) * (1 + math.cos(math.pi * min(step / steps, 1))) / 2
