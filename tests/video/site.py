"""A web site on loopback, which serves a folder and notes what it was asked for."""

import contextlib
import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class _Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, connection):
        if self.path.lstrip("/") in self.server.stalled:
            self.server.stalling.set()
            # A byte now and then, or the client would time out and give up.
            while not self.server.released.wait(5):
                connection.write(source.read(1))
        super().copyfile(source, connection)

    def log_request(self, *_):
        self.server.asked.append(self.path.partition("?")[0].lstrip("/"))

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder, stalled=(), host="127.0.0.1"):
    """The files named in `stalled` all but stop arriving until `released` is set."""
    with ThreadingHTTPServer((host, 0), functools.partial(_Handler, directory=folder)) as server:
        server.asked, server.url = [], f"http://{host}:{server.server_port}"
        server.stalled, server.stalling, server.released = stalled, threading.Event(), threading.Event()
        server.handle_error = lambda *_: None  # yt-dlp hangs up once it has seen what a file is
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()
