"""What happens around every page, and that another Streamlit cannot stop it."""

import ast
import builtins
import sys
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from pages import APP, opened, ran, turn_to, upload, words
from streamlit.testing.v1 import AppTest

from rnncore.cli import main
from rnncore_app import server, streamlit_internals

PUBLIC_MODULES = (
    "streamlit",
    "streamlit.components.v1",
    "streamlit.components.v2",
    "streamlit.column_config",
)


def streamlit_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "st":
            yield f"streamlit.{node.attr}"


def internals_in(file):
    def is_public(name):
        thing = getattr(sys.modules["streamlit"], name.removeprefix("streamlit."), sys)
        return name in PUBLIC_MODULES or not (isinstance(thing, type(sys)) or "._" in name)

    names = streamlit_names(file.read_text("utf-8"))
    return [name for name in names if name.split(".")[0] == "streamlit" and not is_public(name)]


def test_one_file_uses_streamlits_insides():
    files = [file.name for file in APP.rglob("*.py") if internals_in(file)]
    assert files == ["streamlit_internals.py"]


def test_every_download_is_held_for_its_browser():
    files = [file for file in APP.rglob("*.py") if ".download_button(" in file.read_text("utf-8")]
    assert [file.name for file in files] == ["downloads.py"]


@pytest.mark.parametrize("is_missing", [False, True])
def test_the_app_runs_whether_or_not_streamlit_has_those_insides(is_missing, monkeypatch, caplog):
    def refusing(name, scope=None, *arguments, usual=builtins.__import__, **options):
        if scope is vars(streamlit_internals):
            raise ImportError(name)
        return usual(name, scope, *arguments, **options)

    streamlit_internals._report.cache_clear()
    if is_missing:
        monkeypatch.setattr(builtins, "__import__", refusing)
    app = upload(opened(task="file"), "a.csv", b"x\n" + b"1\n2\n4\n" * 30)
    assert "a.csv" in words(app)
    assert "float32" in words(turn_to(app, "compare", compare="Classic mistakes"))
    assert not streamlit_internals.is_reported(KeyError())
    assert ("This Streamlit lacks" in caplog.text) == is_missing


def failing_page():
    import streamlit as st

    from rnncore_app.server import visit

    def page():
        raise KeyError("/a/path")

    visit(st.navigation([st.Page(page)]))


def test_a_failing_page_is_logged_and_not_shown_except_to_tests(monkeypatch, caplog):
    assert AppTest.from_function(failing_page, default_timeout=60).run().exception
    monkeypatch.setattr("streamlit.context", SimpleNamespace(headers={"Host": ""}, cookies={}))
    monkeypatch.setattr(server, "_start", lambda: None)
    shown = words(ran(AppTest.from_function(failing_page, default_timeout=60)))
    assert "Something went wrong" in shown
    assert "/a/path" in caplog.text
    assert "/a/path" not in shown


def test_the_command_passes_on_a_teachers_options(monkeypatch, tmp_path):
    monkeypatch.setattr("os.environ", environment := {})
    monkeypatch.setattr("sys.argv", [])
    monkeypatch.setattr("streamlit.net_util.get_internal_ip", lambda: "192.0.2.7")
    monkeypatch.setattr("streamlit.web.cli.main", lambda **_: print(*sys.argv))
    monkeypatch.setattr("rnncore_app.scheduler.QUEUE", SimpleNamespace(start=bool))
    monkeypatch.setattr("rnncore_app.scheduler.stop_everything", lambda: print("stopped"))
    options = ["--host", "0.0.0.0", "--lessons", str(tmp_path), "--workers", "3", "--memory", "50"]
    output = CliRunner().invoke(main, ["app", *options]).output
    assert "on the board" in output
    assert output.endswith("--browser.serverAddress=192.0.2.7\nstopped\n")
    assert environment == {
        "RNNCORE_LESSONS": str(tmp_path.resolve()),
        "RNNCORE_WORKERS": "3",
        "RNNCORE_MEMORY_MB": "50",
    }
