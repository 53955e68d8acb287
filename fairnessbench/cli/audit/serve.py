import signal
from typing import Annotated

from typer import Exit, Option

from fairnessbench.terminal import note


def serve(
    port: Annotated[
        int, Option(min=0, max=65535, help="The port on 127.0.0.1; 0 takes any free one.")
    ] = 8000,
) -> None:
    """Offer the bias scan as a web page on this computer."""
    from fairnessbench.audit.serve import app
    from fairnessbench.cli.main import Stopped

    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # closing the terminal must delete uploads too
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    with app.listen(port) as listener:
        try:
            print(f"http://{app.LOOPBACK}:{listener.getsockname()[1]}/", flush=True)
            note("Open this address in a browser. Ctrl-C stops the page and deletes its uploads and results.")
            app.serve(listener)
        except Stopped as stop:
            note("Stopped. Uploads and results are deleted.")
            raise Exit(128 + stop.args[0]) from None
