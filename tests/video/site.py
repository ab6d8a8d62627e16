"""A web site on loopback, which serves a folder and notes what it was asked for."""

import contextlib
import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class _Handler(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.asked.append(self.path.partition("?")[0].lstrip("/"))

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Handler, directory=folder)) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # yt-dlp hangs up once it has seen what a file is
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
