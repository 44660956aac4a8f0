"""Runs the app's pages without a browser."""

from pathlib import Path

from streamlit.components.v2 import manifest_scanner
from streamlit.testing.v1 import AppTest

APP = Path(__file__).parents[2] / "app"

# Every AppTest would spend a second searching all installed packages for components. We use none.
manifest_scanner.scan_component_manifests = lambda *_, **__: []


def opened(**url):
    app = AppTest.from_file(str(APP / "streamlit_app.py"), default_timeout=120)
    app.query_params.update(url)
    return ran(app)


def turn_to(app, page, **url):
    app._page_hash = next(h for h, p in app._registered_pages.items() if p["url_pathname"] == page)
    app.query_params.clear()
    app.query_params.update(url)
    return ran(app)


def ran(thing):
    app = thing.run()
    assert not app.exception
    return app


def press(app, label):
    return ran(next(button for button in app.button if button.label == label).click())


def job_of(app):
    """The one that the Train page shows."""
    state = app.session_state
    return shelf_of(app).get(id).job if (id := state.runs[state.slot]) else state.draft


def shelf_of(app):
    return app.session_state.visitor.shelf


def trained(app):
    press(app, "Train")
    job_of(app).wait(120)
    return ran(app)


def fed(app):
    """What the page sends to its live charts and status line."""
    return "".join(element.proto.json for element in app.get("bidi_component"))


def words(app):
    kinds = (app.markdown, app.text, app.error, app.warning, app.info, app.caption)
    return "\n".join(element.value for kind in kinds for element in kind) + fed(app)


def upload(app, name, content):
    return ran(app.file_uploader(key="upload").set_value((name, content, "text/plain")))
