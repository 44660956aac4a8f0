"""NVIDIA's run-time compiler through ctypes. Unlike CuPy's way in, this needs no driver."""

import ctypes
import importlib.util
from functools import cache
from pathlib import Path


@cache
def library():
    """NVRTC from NVIDIA's wheel, or None."""
    spec = importlib.util.find_spec("nvidia")
    for root in map(Path, spec.submodule_search_locations if spec else []):
        for pattern in ("cu*/lib/libnvrtc.so.*", "cu*/bin/**/nvrtc64_*_0.dll"):
            for path in sorted(root.glob(pattern)):
                for builtins in path.parent.glob("*nvrtc-builtins[.6][s4]*"):
                    ctypes.CDLL(str(builtins))  # NVRTC opens it by bare name
                return ctypes.CDLL(str(path))
    return None


def compile_for(architecture, source, options):
    """Compile to machine code, and return the log with the assembler's report on each kernel."""
    nvrtc, program, size = library(), ctypes.c_void_p(), ctypes.c_size_t()
    code = source.encode("ascii")
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), code, b"source.cu", 0, None, None)
    try:
        # CuPy adds -ftz=true to whatever it compiles.
        flags = [*options, f"-arch={architecture}", "-ftz=true", "--ptxas-options=-v"]
        array = (ctypes.c_char_p * len(flags))(*(flag.encode() for flag in flags))
        status = nvrtc.nvrtcCompileProgram(program, len(flags), array)
        nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
        log = ctypes.create_string_buffer(size.value)
        nvrtc.nvrtcGetProgramLog(program, log)
        assert status == 0, log.value.decode()
        return log.value.decode()
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
