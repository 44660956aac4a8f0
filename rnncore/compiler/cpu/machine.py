"""The processor that code is generated for, and LLVM, which makes its machine code."""

import ctypes
import os
import threading
from functools import cache
from typing import Any, NamedTuple


class Processor(NamedTuple):
    triple: str  # its architecture and operating system
    name: str
    features: str

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx2" in features else 16

    @property
    def registers(self) -> int:
        return 32 if self.is_arm or self.vector_bytes == 64 else 16


AVX2 = "x86-64-v3", "+avx2,+fma"


@cache
def llvm() -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


@cache
def host() -> Processor:
    """This one. RNNCORE_CPU=avx2 has an AVX-512 machine show what most laptops get."""
    triple, features = llvm().get_process_triple(), llvm().get_host_cpu_features()
    if os.environ.get("RNNCORE_CPU") == "avx2" and features.get("avx2") and features.get("fma"):
        return Processor(triple, *AVX2)
    return Processor(triple, llvm().get_host_cpu_name(), features.flatten())


def target_machine(processor: Processor) -> Any:
    target = llvm().Target.from_triple(processor.triple)
    return target.create_target_machine(processor.name, processor.features, opt=2, jit=True)


def parse(text: str, processor: Processor) -> Any:
    """The text is already as it should run, so none of LLVM's slow optimising passes is used."""
    module = llvm().parse_assembly(text)
    module.triple = processor.triple
    module.verify()
    return module


_engines: dict[str, Any] = {}  # which own the machine code, and so are kept
_compiling = threading.Lock()
if hasattr(os, "register_at_fork"):  # or a child process could inherit it from a busy thread
    release = _compiling.release
    os.register_at_fork(before=_compiling.acquire, after_in_parent=release, after_in_child=release)


def address(text: str, function: str, linked: dict[str, int] | None = None) -> int:
    """Where a function of this module is, compiled once. `linked` are those that it calls."""
    with _compiling:
        if text not in _engines:
            for name, place in (linked or {}).items():
                llvm().add_symbol(name, place)
            engine = llvm().create_mcjit_compiler(parse(text, host()), target_machine(host()))
            engine.finalize_object()
            _engines[text] = engine
        return _engines[text].get_function_address(function)


# A kernel takes a tuple of arrays and a table of sizes. Other threads run while it does.
Kernel = ctypes.CFUNCTYPE(None, ctypes.py_object, ctypes.c_char_p)
