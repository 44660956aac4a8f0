"""Who is asking: a random secret in a cookie. It is in no URL, log or file name."""

import hashlib
import re
import secrets

import streamlit as st

from rnncore_app import limits

COOKIE = "rnn_lab_visitor"

_KEEP = """<script>try {{
  document.cookie = "{name}={secret}; Path=/; Max-Age={seconds}; SameSite=Strict"
    + (location.protocol == "https:" ? "; Secure" : "");
}} catch {{}}</script>"""


def key() -> str:
    """The same for every tab of one browser. With cookies blocked, it lasts for one page load."""
    if "secret" not in st.session_state:
        sent = _cookie()
        is_valid = isinstance(sent, str) and re.fullmatch("[0-9a-f]{64}", sent)
        st.session_state.secret = sent if is_valid else secrets.token_hex(32)
    return hashlib.sha256(st.session_state.secret.encode()).hexdigest()


def keep_in_browser() -> None:
    # It outlasts the runs that it opens, which are kept from the visitor's last moment here.
    seconds = 2 * limits.FORGET_AFTER
    script = _KEEP.format(name=COOKIE, secret=st.session_state.secret, seconds=seconds)
    st.container(key="identity").html(script, unsafe_allow_javascript=True)


def _cookie() -> object:
    return st.context.cookies.get(COOKIE)
