"""The browser app. Pages arrange widgets and figures; `rnncore` does the computing."""

from pathlib import Path

__all__ = ["serve"]


def serve(host: str = "localhost", port: int | None = None, open_browser: bool = True) -> None:
    """Run the app until Ctrl-C."""
    from streamlit.web import cli

    package = Path(__file__).parent
    installed, in_checkout = package / "launch", package.parent
    script = (installed if installed.is_dir() else in_checkout) / "streamlit_app.py"
    arguments = ["run", str(script), f"--server.address={host}"]
    arguments += [f"--server.port={port}"] if port else []
    arguments += [] if open_browser else ["--server.headless=true"]
    cli.main(arguments, prog_name="streamlit")
