"""A loopback webhook for a daemon that runs in another process."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Inbox(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.alerts = []
        """The JSON body of each request."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.alerts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook_inbox():
    with Inbox() as inbox:
        threading.Thread(target=inbox.serve_forever, args=[0.02]).start()
        try:
            yield inbox
        finally:
            inbox.shutdown()
