"""Changes to a .pt file's pickle that leave its checksums right, and pickles made to explode."""

import io
import pickle
import pickletools
import zipfile
from itertools import pairwise
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "files" / "pytorch"
VALUES = [0, 1, 2, 3, 6, -1, 10**6, 2**31, 2**62, 2**64, 10**400, 0.5, None, True, "", "0", "1"]
VALUES += ["weight", "\ud800", (), (2,), (0, 2**62), (10**6, 10**6), (1,) * 99, [], {}, b"x"]
NAMES = ["torch DoubleStorage", "torch BFloat16Storage", "torch.storage UntypedStorage"]
NAMES += ["torch LongStorage", "torch uint16", "collections OrderedDict", "os abort"]
NAMES += [f"torch._utils _rebuild_{end}" for end in ("tensor", "tensor_v3", "parameter")]
NAMES += ["torch._tensor _rebuild_from_type_v2"]


def pushing(value):
    return pickle.dumps(value, 2)[2:-1]


def _many(make, count=100_000):
    return b"".join(map(make, range(count)))


_DOUBLED = b")" + b"q\x00h\x00\x86" * 200  # a tuple with 2 ** 200 leaves
_TENSOR = b"ctorch._utils\n_rebuild_tensor\n)Rq\x01"
BOMBS = {
    "doubling key": lambda: b"}" + _DOUBLED + b"Ns.",
    "doubling set": lambda: b"\x8f(" + _DOUBLED + b"\x90.",
    "doubling reference": lambda: b"(" + _DOUBLED * 5 + b"tQ.",
    "deep key": lambda: b"})" + b"\x85" * 500_000 + b"Ns.",
    "deep calls": lambda: (
        b"}U\x01a" + b"ctorch\nParameter\n" * 10**5 + b"N" + b"\x85R" * 10**5 + b"s."
    ),
    "colliding keys": lambda: b"}(" + _many(lambda k: pushing(k * (2**61 - 1)) + b"N") + b"u.",
    "far memo": lambda: b"Nr\xff\xff\xff\xff.",
    "long text": lambda: b"X\xff\xff\xff\x7f.",
    "huge bytearray": lambda: b"c__builtin__\nbytearray\n" + pushing((10**10,)) + b"R.",
    "endless": lambda: b"}" * 10**8,
    "one dict under every key": lambda: (
        b"}(N"
        + _TENSOR
        + b"N}q\x00("
        + _many(lambda k: pushing(k) + b"h\x01")
        + b"u"
        + _many(lambda k: pushing(k) + b"h\x00")
        + b"u."
    ),
    "one list in every dict": lambda: (
        b"ccollections\nOrderedDict\nq\x01]("
        + _many(lambda k: pushing(k) + b"N\x86")
        + b"e\x85q\x00"
        + b"h\x01h\x00R" * 10**5
        + b"."
    ),
}


def zip_with(change):
    file = io.BytesIO()
    with (
        zipfile.ZipFile(SAMPLES / "zip.pt") as old,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            raw = old.read(name)
            new.writestr(name, change(raw) if name.endswith("data.pkl") else raw)
    return file.getvalue()


def damaged_pt(rng, story):
    if rng.random() < 0.5:
        return zip_with(lambda raw: _changed(raw, 1, rng, story))
    return _changed((SAMPLES / "old.pt").read_bytes(), 5, rng, story)


def _changed(data, pickles, rng, story):
    """Swaps, drops or adds a few instructions, or bytes, in the pickles that `data` starts with."""
    file = io.BytesIO(data)
    starts = [start for _ in range(pickles) for *_, start in pickletools.genops(file)]
    pieces = [data[a:b] for a, b in pairwise([*starts, file.tell(), len(data)])]
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(pieces))
        new = rng.choice(
            [
                pushing(rng.choice(VALUES)),
                pushing(rng.choice(VALUES)),
                b"c" + rng.choice(NAMES).replace(" ", "\n").encode() + b"\n",
                b"h" + rng.randbytes(1),
                rng.choice(pieces),
                rng.choice(pieces) + pieces[at],
                rng.randbytes(rng.randrange(3)),
                pieces[at][: rng.randrange(9)] + rng.randbytes(1) + pieces[at][9:],
            ]
        )
        story.append((at, pieces[at][:20], new[:20]))
        pieces[at] = new
    return b"".join(pieces)
