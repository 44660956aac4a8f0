"""The page's prose."""

INTRODUCTION = (
    "One network runs forward and backward on every back end. Each result is measured against "
    "plain NumPy in float64. Correct programs differ here, and the size of the gap tells you why."
)
VERDICTS = (
    "An error is the largest difference divided by the largest reference value. **Agrees:** within "
    "the tolerance. **Rounding amplified:** beyond it, but the CPU errs as much at this precision, "
    "and the back end is right in float64 (under strong chaos, for the first steps: even float64 "
    "drifts in the end). **Disagrees:** anything else, so suspect a bug."
)
OVER_TIME = (
    "A flat line is a network that forgets old rounding errors as fast as it makes new ones. A "
    "rising line is one that multiplies them. Choose the contracting network, then the chaotic one."
)
TRAJECTORIES = (
    "One sequence's hidden states from each back end, over the reference in grey. "
    "Where they agree you see one line. In the chaotic network they start together and part, the "
    "coarsest precision first. Move the slider to see when."
)
ARRAYS = (
    "`y` is the output, and `h_n` and `c_n` the final states. Names that start with `d` are "
    "gradients. A dot is within tolerance if it is left of its precision's line; TF32 and float16 "
    "share one. An error of exactly 0 is drawn at 10⁻¹⁷, and an overflow at 10⁹."
)
TRAINING = (
    "Each back end trains from the same weights on the same batches. Unless the network is "
    "chaotic the curves look like one, so the second chart shows their gaps. Training feeds each "
    "error back into the weights."
)
SPEED = (
    "One layer of this cell, forward and backward over 50 steps, warmed up and with the GPU's "
    "queue drained. A GPU pays a fixed cost for every launch and every transfer, and time steps "
    "cannot run side by side, so it needs a wide layer or a large batch before it wins."
)
WHY = (
    (
        "The order of a sum",
        "Every addition is rounded, so (a + b) + c need not equal a + (b + c). In float32, "
        "(10⁸ + 1) − 10⁸ is 0 and (10⁸ − 10⁸) + 1 is 1. A matrix product is many sums, and each "
        "library adds in the order that suits its hardware. Their tanh functions differ in the "
        "last digit too. Expect about 10⁻⁷ in float32 and 10⁻¹⁶ in float64.",
    ),
    (
        "TF32 and float16",
        "Tensor cores multiply faster by keeping 10 of float32's 23 fraction bits: about 3 digits "
        "in place of 7. That is TF32, which cuDNN uses on recent cards unless told not to. float16 "
        "has the same 10 bits, and overflows at 65,504. Our **emulated** rows round the factors of "
        "each product on the CPU. They show the size of the effect, and are not a GPU's numbers.",
    ),
    (
        "Forgetting and chaos",
        "An error in h is carried to the next step by the recurrent weights, and so is multiplied "
        "again and again. If they shrink it, old errors fade and the total stays small. If they "
        "stretch it by only 15% a step, 10⁻⁷ reaches 1 in 115 steps. Then two correct programs "
        "give unrelated answers, and more precision only puts that moment off.",
    ),
)
HOW_TO_RECORD = """
**With an NVIDIA card,** `python run.py` finds the driver and installs CuPy and cuDNN.

**Without one,** make a recording on any GPU machine and upload it here. On Colab, choose a GPU
runtime, upload the RNN Lab folder, and run this inside it:

```
!pip install "nvidia-cudnn-cu12>=9.19,<10"
!python -m rnncore compare --require-gpu --out recording.npz
```
"""
