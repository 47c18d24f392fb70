"""A web server on loopback that serves a folder and can be told to misbehave."""

import socket
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Handler(SimpleHTTPRequestHandler):
    def __init__(self, request, address, server):
        super().__init__(request, address, server, directory=server.folder)

    @property
    def plain_path(self):
        return unquote(urlsplit(self.path).path)

    def do_GET(self):
        self.server.seen.append((self.plain_path, self.headers.get("Authorization")))
        if self.server.authorization not in (None, self.headers.get("Authorization")):
            self.reply(401, headers={"WWW-Authenticate": 'Basic realm="tests"'})
        elif not self.server.intercept(self):
            super().do_GET()

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.do_GET()

    do_PATCH = do_DELETE = do_POST  # noqa: N815

    def reply(self, status, body=b"", headers=None):
        """Returns True, so that `intercept` can end with it."""
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        return True

    def log_message(self, *_):
        pass


class WebServer(ThreadingHTTPServer):
    authorization = None
    """The header that every request must carry."""

    def __init__(self, folder, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.seen = folder, []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def intercept(self, request):
        """Replace this to answer a request in the folder's place."""

    def handle_error(self, *_):
        """A client may hang up as soon as it has the headers."""


@contextmanager
def serving(folder, tls=None):
    folder.mkdir(parents=True, exist_ok=True)
    with WebServer(folder, tls) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def refusing():
    """The address of a port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
