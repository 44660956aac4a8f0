"""The thread that tidies the room while a real server runs."""

import atexit
import ctypes
import gc
import logging
import sys
import threading
import time
from typing import Any

from streamlit import runtime
from threadpoolctl import threadpool_limits

from rnncore_app.queue.cores import CORES
from rnncore_app.visitors import ROOM

_EVERY_SECONDS = 5
_on_duty = threading.Lock()


def start() -> None:
    server = runtime.get_instance() if runtime.exists() else None
    if type(server) is runtime.Runtime and _on_duty.acquire(blocking=False):  # not a test's mock
        CORES.may_use_processes = True
        threadpool_limits(1, user_api="blas")  # its idle threads spin, on cores that runs need
        _set_libraries_aside()
        atexit.register(ROOM.save_everything)
        threading.Thread(target=_keep_tidy, args=(server,), daemon=True).start()


def _set_libraries_aside() -> None:
    """A full garbage collection stops every page, and would mostly walk what imports left behind.

    This is before the first visitor has anything, so no run is kept for ever with them.
    """
    gc.collect()
    gc.freeze()


def _keep_tidy(server: Any) -> None:
    # Streamlit drops a download once any two pages have run, which in a busy room is before the
    # browser has fetched it. So that sweep is taken over, and done at this slower pace.
    downloads = server.media_file_mgr
    sweep, downloads.remove_orphaned_files = downloads.remove_orphaned_files, lambda: None
    while True:
        time.sleep(_EVERY_SECONDS)
        try:
            sweep()
            ended = ROOM.tidy(time.monotonic(), server.is_active_session)
            if ended:
                server.stopped.get_loop().call_soon_threadsafe(_close, server, ended)
        except Exception:
            logging.getLogger(__name__).exception("Tidying up after absent visitors failed")


def _close(server: runtime.Runtime, sessions: list[str]) -> None:
    for session in sessions:
        if not server.is_active_session(session):
            server.close_session(session)
    gc.collect()  # sessions and runs hold cycles
    _hand_memory_back()


def _hand_memory_back() -> None:
    """glibc keeps what is freed between live blocks until it is asked. Others have no such call."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
