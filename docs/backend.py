"""A game's backend: it mints connect tokens, creates rooms and hears how their matches end.

    pip install cryptography standardwebhooks
    SERVER=http://127.0.0.1:3536 API_TOKEN=... WEBHOOK_SECRET=whsec_... python backend.py
"""

import base64
import json
import os
import secrets
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from standardwebhooks import Webhook, WebhookVerificationError

KEY = load_pem_private_key(Path("token.pem").read_bytes(), None)
WEBHOOK = Webhook(os.environ["WEBHOOK_SECRET"])
results: dict[str, dict] = {}  # By webhook id, since a webhook may come twice.


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def mint_token(user: str) -> str:
    """A token is good for one socket, so a client asks again when it reconnects."""
    claims = {
        "app_id": "default",
        "sub": user,
        "exp": int(time.time()) + 120,
        "nonce": secrets.token_hex(16),
    }
    signed = "sfct_v1." + base64url(json.dumps(claims).encode())
    return signed + "." + base64url(KEY.sign(signed.encode()))


def create_room(users: list[str]) -> str:
    """Returns the code of a room that only these users can enter."""
    request = urllib.request.Request(
        os.environ["SERVER"] + "/api/rooms",
        json.dumps({"game": "coop", "users": users, "locked": True}).encode(),
        {"Authorization": "Bearer " + os.environ["API_TOKEN"]},
    )
    with urllib.request.urlopen(request, timeout=10) as response:
        return json.load(response)["code"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/token":
            # A real backend takes the user from its own login, never from the request's body.
            self.answer(200, mint_token(json.loads(body)["user"]))
        elif self.path == "/match":
            self.answer(200, create_room(json.loads(body)["users"]))
        elif self.path == "/webhook":
            self.take_webhook(body)
        else:
            self.answer(404, "no such route")

    def take_webhook(self, body: bytes) -> None:
        try:
            event = WEBHOOK.verify(body, dict(self.headers))
        except WebhookVerificationError:
            return self.answer(401, "wrong signature")
        webhook_id, data = self.headers["webhook-id"], event["data"]
        if event["type"] == "match.ended" and webhook_id not in results:
            results[webhook_id] = data["properties"]
            print("ended", data["code"], json.dumps(data["properties"]), flush=True)
        self.answer(200, "")

    def answer(self, status: int, text: str) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())


address = ("127.0.0.1", int(os.environ.get("PORT", "8000")))
server = ThreadingHTTPServer(address, Handler)
print("listening", server.server_port, flush=True)
server.serve_forever()
