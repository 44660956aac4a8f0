"""All that the app needs from Streamlit beyond its public API. A test keeps it out of other files.

Any of it may be gone in a later Streamlit. Each function then says so in the log, once, and gives
an answer with which the app still runs.
"""

import itertools
import logging
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_HELD_SECONDS = 20
_downloads = itertools.count()
_latest_download = -1

# Holding a download outside a page is meant, and would be warned of each time.
logging.getLogger("streamlit.runtime.scriptrunner_utils.script_run_context").addFilter(
    lambda record: "missing ScriptRunContext" not in record.getMessage()
)


def _or_else(answer: T) -> Callable[[Callable[P, T]], Callable[P, T]]:
    def guard(function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function)
        def guarded(*arguments: P.args, **options: P.kwargs) -> T:
            try:
                return function(*arguments, **options)
            except (ImportError, AttributeError, TypeError) as error:
                _report(function.__name__, str(error))
                return answer

        return guarded

    return guard


@cache
def _report(name: str, cause: str) -> None:
    logging.getLogger(__name__).warning("This Streamlit lacks what %s needs: %s", name, cause)


@_or_else(True)  # outside a page, Streamlit's commands only log a warning
def in_page() -> bool:
    """Whether this thread runs a page, a fragment or a callback."""
    from streamlit.runtime.scriptrunner import get_script_run_ctx

    return get_script_run_ctx(suppress_warning=True) is not None


@_or_else(False)
def is_reported(error: Exception) -> bool:
    """Whether a fragment has logged this error and shown a message already."""
    from streamlit.errors import FragmentHandledException

    return isinstance(error, FragmentHandledException)


@_or_else("")
def address_on_the_network() -> str:
    from streamlit import net_util

    return net_util.get_internal_ip() or ""


@_or_else(0)
def browser_port() -> int:
    """The port from which this page's browser has connected, or 0 if it has just gone."""
    from streamlit import runtime
    from streamlit.runtime.scriptrunner import get_script_run_ctx

    context = get_script_run_ctx()
    client = context and runtime.get_instance().get_client(context.session_id)
    return int(client._websocket.client.port) if client else 0  # type: ignore[attr-defined]


@_or_else(None)
def drop_upload(file_id: str) -> None:
    """Streamlit keeps an uploaded file until the tab closes, even once its upload box has gone."""
    from streamlit.runtime.scriptrunner import get_script_run_ctx

    if context := get_script_run_ctx():
        context.uploaded_file_mgr.remove_file(context.session_id, file_id)  # type: ignore[attr-defined]


@_or_else(None)
def hold_download(content: bytes, mime: str, name: str) -> None:
    """Keep a file that was made on a click, for some seconds. To be called outside a page.

    Streamlit drops it once any two pages have run, which in a busy room is before the browser has
    fetched it. It keeps a file that something refers to, and finds it by content, type and name.
    """
    from streamlit import runtime

    global _latest_download
    files = runtime.get_instance().media_file_mgr
    _latest_download = number = next(_downloads)
    files.add(content, mime, str(number), name, is_for_static_download=True)
    timer = threading.Timer(_HELD_SECONDS, _release_downloads, [number])
    timer.daemon = True
    timer.start()


@_or_else(None)
def _release_downloads(number: int) -> None:
    from streamlit import runtime

    if number == _latest_download:  # all references made outside a page go together
        runtime.get_instance().media_file_mgr.clear_session_refs()
