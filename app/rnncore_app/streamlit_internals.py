"""All that the app needs from Streamlit beyond its public API."""

from streamlit.runtime.scriptrunner import get_script_run_ctx


def in_page() -> bool:
    """Whether this thread runs a page, a fragment or a callback."""
    return get_script_run_ctx(suppress_warning=True) is not None
