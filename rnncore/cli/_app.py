import click


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), help="Default: the first free from 8501.")
@click.option(
    "--host",
    default="localhost",
    show_default=True,
    help="The address to listen on. 0.0.0.0 lets anyone on your network in, with no password.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def app(port: int | None, host: str, no_browser: bool) -> None:
    """Open RNN Lab in the browser."""
    from rnncore_app import serve

    serve(host, port, open_browser=not no_browser)
