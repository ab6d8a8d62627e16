"""`prefect server start`, which stops when its input closes: when `serve` ends, even by `kill -9`."""

import os
import signal
import sys
import threading

from prefect.cli import app


def _stop_with_input() -> None:
    while os.read(0, 1):
        pass
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_input, daemon=True).start()
    sys.argv[1:1] = ["--no-prompt", "server", "start"]
    app()
