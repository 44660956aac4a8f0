"""Three files that hold named arrays: .safetensors, .npz and PyTorch's .pt.

Each has a place outside its arrays for what a state dict cannot tell. We keep a few settings
there as JSON, where a strict `load_state_dict` does not see them.
"""

import io
import json
import pickle
import re
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib import format as npy

from ..devices import Array
from ..errors import FormatError
from ._archive import RECORD, read_array
from ._files import check_shapes, library, listed, open_zip, parsing

_KEY = "rnncore"
_SAFETENSORS_TYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "BOOL": "?"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)
}


@dataclass(frozen=True)
class Contents:
    arrays: dict[str, Array]
    settings: dict[str, Any]
    notes: tuple[str, ...] = ()


def bfloat16_values(raw: bytes) -> Array:
    """A bfloat16 is the upper half of a float32."""
    return (np.frombuffer(raw, "<u2").astype(np.uint32) << 16).view(np.float32)


def read_safetensors(data: bytes) -> Contents:
    safetensors = library("safetensors", "Reading .safetensors")
    with parsing("a safetensors file"):
        tensors = sorted(safetensors.deserialize(data))
        check_shapes([tensor["shape"] for _, tensor in tensors])
        arrays = {}
        for name, tensor in tensors:
            if tensor["dtype"] == "BF16":
                values = bfloat16_values(tensor["data"])
            elif tensor["dtype"] in _SAFETENSORS_TYPES:
                values = np.frombuffer(tensor["data"], _SAFETENSORS_TYPES[tensor["dtype"]])
            else:
                raise FormatError(f"{name!r} is {tensor['dtype']}, which is not supported.")
            arrays[name] = values.reshape(tensor["shape"])
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        return Contents(arrays, _settings(header.get("__metadata__") or {}))


def write_safetensors(contents: Contents) -> bytes:
    metadata = {"format": "pt", _KEY: json.dumps(contents.settings)}
    # safetensors writes an array's memory as it lies, whatever its strides.
    arrays = {name: np.ascontiguousarray(array) for name, array in contents.arrays.items()}
    return library("safetensors.numpy", "Writing .safetensors").save(arrays, metadata)


def read_npz(data: bytes) -> Contents:
    with parsing("an .npz of plain arrays"), open_zip(data) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        if RECORD in members:
            raise FormatError(
                "This is an RNN Lab run or recording, not a state dict. Open a run with "
                "run = rc.load(path); its layers are run.model.rnn and run.model.head."
            )
        arrays = {name: read_array(archive, info) for name, info in members.items()}
        check_shapes([array.shape for array in arrays.values()])
        key, _, text = archive.comment.decode("latin-1").partition(" ")
        return Contents(arrays, _settings({key: text}))


def write_npz(contents: Contents) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = f"{_KEY} {json.dumps(contents.settings)}".encode()
        for name, array in contents.arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                npy.write_array(member, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()


def read_pt(data: bytes) -> Contents:
    torch = library("torch", "Reading .pt files (unlike .safetensors and .npz)")
    if torch.__version__ < "2.6":  # a TorchVersion, which compares by number
        raise FormatError(
            f"The weights-only loader of PyTorch {torch.__version__} can be made to run code from "
            "a file. Upgrade to 2.6 or later, or save the weights as .safetensors."
        )
    with parsing("a PyTorch file"):
        if data.startswith(b"PK"):
            _check_pt_archive(data)
        saved, notes = _state_dict_in(_weights_only(torch, data))
        check_shapes([value.shape for value in saved.values() if torch.is_tensor(value)])
        arrays = {}
        for name, value in saved.items():
            if not torch.is_tensor(value) or value.is_quantized or value.is_sparse:
                raise FormatError(
                    f"{name!r} is not a plain tensor. Quantised weights and extra state are not "
                    "supported."
                )
            widen = value.dtype == torch.bfloat16
            arrays[str(name)] = (value.float() if widen else value).detach().numpy()
        return Contents(arrays, _settings(getattr(saved, "_metadata", {}).get("", {})), notes)


def write_pt(contents: Contents) -> bytes:
    torch = library("torch", "Writing .pt files (unlike .safetensors and .npz)")
    saved: Any = OrderedDict((name, torch.tensor(a)) for name, a in contents.arrays.items())
    saved._metadata = {"": {_KEY: json.dumps(contents.settings)}}
    buffer = io.BytesIO()
    torch.save(saved, buffer)
    return buffer.getvalue()


def _settings(metadata: Mapping[str, str]) -> dict[str, Any]:
    settings = dict(json.loads(metadata.get(_KEY, "{}")))
    for name, value in settings.items():
        if value not in {"nonlinearity": ("tanh", "relu"), "batch_first": (True, False)}[name]:
            raise ValueError(f"its {name} is {value!r}")
    return settings


def _check_pt_archive(data: bytes) -> None:
    with open_zip(data) as archive:
        if any(name.endswith("/constants.pkl") for name in archive.namelist()):
            raise FormatError(
                "This is a TorchScript program, and RNN Lab runs no code from a file. "
                "Save the weights alone, with torch.save(model.state_dict(), path)."
            )
        # PyTorch ignores the checksums. It also can be told to write none, which leaves zeros.
        if any(info.CRC for info in archive.infolist()) and (damaged := archive.testzip()):
            raise FormatError(f"This file is damaged: {damaged!r} fails its checksum.")


def _weights_only(torch: Any, data: bytes) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        # PyTorch's own message suggests turning the safe loader off.
        found = re.search(r"GLOBAL (\S+)", str(error))
        what = f"holds a Python object ({found[1]:.80})" if found else "is damaged, or holds code"
        raise FormatError(
            f"This file {what}, and RNN Lab reads weights only. "
            "Save them with torch.save(model.state_dict(), path)."
        ) from error


def _state_dict_in(saved: Any) -> tuple[Mapping[Any, Any], tuple[str, ...]]:
    """The state dict itself, or those in a checkpoint, beside the optimiser's and the epoch."""
    if not isinstance(saved, Mapping):
        raise FormatError(f"This file holds a {type(saved).__name__}, not a state dict.")
    inner = {key: v for key, v in saved.items() if isinstance(v, Mapping) and _has_weights(v)}
    if not inner or _has_weights(saved):
        return saved, ()
    notes = (f"The weights are those under {listed(inner)} in this checkpoint.",)
    if len(inner) == 1:
        return next(iter(inner.values())), notes
    return {f"{key}.{name}": v for key, part in inner.items() for name, v in part.items()}, notes


def _has_weights(entries: Mapping[Any, Any]) -> bool:
    is_weight = re.compile(r"(^|\.)weight(_ih|_hh|$)").search
    return any(is_weight(str(name)) and hasattr(v, "shape") for name, v in entries.items())
