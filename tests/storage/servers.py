"""Web servers on loopback whose answers a test writes."""

import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def answering(answer):
    """Yield the URL of a server. `answer(request)` returns the status, headers and body for each GET."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body)

        def log_message(self, *arguments):
            """Keep stderr for the messages under test."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def ranged(request, body, headers=None):
    """Answer with the range of `body` that the request asks for."""
    if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers["Range"] or "")):
        return 200, headers or {}, body
    start, stop = int(asked[1]), min(int(asked[2] or len(body)) + 1, len(body))
    if start >= len(body):
        return 416, {}, b""
    return (
        206,
        {"Content-Range": f"bytes {start}-{stop - 1}/{len(body)}", **(headers or {})},
        body[start:stop],
    )
