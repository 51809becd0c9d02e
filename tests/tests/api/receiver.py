"""Verifies webhooks with the Standard Webhooks library, and prints each once.

Arguments: the secret, and for HTTPS a certificate and its key. Commands: `hang`, `fail`, `work`.
"""

import json
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

webhook = Webhook(sys.argv[1])
mode = "work"
changed = threading.Condition()
seen = set()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        event = webhook.verify(body, dict(self.headers))
        with changed:
            # What came during a hang is lost, so only a new attempt can deliver it.
            works = mode == "work"
            changed.wait_for(lambda: mode != "hang")
            if works and self.headers["webhook-id"] not in seen:
                seen.add(self.headers["webhook-id"])
                print(event["data"]["code"], json.dumps(event), flush=True)
        self.send_response(204 if works else 500)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *arguments):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(*arguments)


server = Server(("127.0.0.1", 0), Handler)
if sys.argv[2:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*sys.argv[2:])
    server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print("listening", server.server_port, flush=True)
for line in sys.stdin:
    with changed:
        mode = line.strip()
        print("now", mode, flush=True)
        changed.notify_all()
