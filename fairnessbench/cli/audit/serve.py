import signal
from typing import Annotated

from typer import Exit, Option

from fairnessbench.terminal import note

STOPS = signal.SIGINT, signal.SIGTERM


def serve(
    port: Annotated[
        int, Option(min=0, max=65535, help="The port on 127.0.0.1; 0 takes any free one.")
    ] = 8000,
) -> None:
    """Offer the bias scan as a web page on this computer."""
    from fairnessbench.audit.serve import app

    for number in STOPS:
        signal.signal(number, _stop)
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # closing the terminal must delete uploads too
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    with app.listen(port) as listener:
        try:
            print(f"http://{app.LOOPBACK}:{listener.getsockname()[1]}/", flush=True)
            note("Open this address in a browser. Ctrl-C stops the page and deletes its uploads and results.")
            app.serve(listener)
        except KeyboardInterrupt as stop:
            note("Stopped. Uploads and results are deleted.")
            raise Exit(128 + stop.args[0]) from None


def _stop(number: int, _frame: object) -> None:
    for ignored in STOPS:  # a second signal must not cut the deleting short
        signal.signal(ignored, signal.SIG_IGN)
    raise KeyboardInterrupt(number)
