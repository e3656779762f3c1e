"""A proxy on loopback in front of an S3 server, which misbehaves on request.

with FaultyProxy(s3_endpoint) as proxy:
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
    proxy.inject("throttle", match="GET .*jpg", share=0.3)
    proxy.inject("stall", match="slow.jpg")
    proxy.away(seconds=5)
"""

import http.client
import math
import random
import re
import socket
import struct
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

REFUSALS = {
    "throttle": (503, "SlowDown"),
    "deny": (403, "AccessDenied"),
    "bad-key": (403, "InvalidAccessKeyId"),
    "archived": (403, "InvalidObjectState"),
}
# reset: before the store sees the request. lose: after it has acted. The rest: mid-body.
MID_BODY = ("cut", "stall", "trickle")
FAULTS = (*REFUSALS, "reset", "lose", *MID_BODY)


@dataclass
class Rule:
    fault: str
    match: str
    share: float
    times: float


class FaultyProxy:
    """`delay` seconds are added to every request. `requests` lists them, as `GET /bucket/key`."""

    def __init__(self, upstream: str, delay: float = 0.0, seed: int = 0) -> None:
        self.upstream = urlsplit(upstream).netloc
        self.delay = delay
        self.requests: list[str] = []
        self.injected = 0
        self.closing = threading.Event()
        self._rules: list[Rule] = []
        self._back_at = self._outage = 0.0
        self._random = random.Random(seed)
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self) -> "FaultyProxy":
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def inject(self, fault: str, match: str = "", share: float = 1, times: float = math.inf):
        """Spoils a `share` of the requests in which the regex `match` is found, `times` at most."""
        assert fault in FAULTS
        self._rules.append(Rule(fault, match, share, times))

    def away(self, seconds: float = math.inf) -> None:
        """Resets every connection for a while, counted from the next request."""
        self._outage = seconds

    def heal(self) -> None:
        self._rules, self._back_at = [], 0.0

    def fault_for(self, request: str) -> str | None:
        with self._lock:
            self.requests.append(request)
            if self._outage:
                self._back_at, self._outage = time.monotonic() + self._outage, 0.0
            if time.monotonic() < self._back_at:
                self.injected += 1
                return "reset"
            for rule in self._rules:
                if rule.times and re.search(rule.match, request):  # noqa: SIM102
                    if self._random.random() < rule.share:
                        rule.times -= 1
                        self.injected += 1
                        return rule.fault
        return None


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        pass  # clients hang up on a server like this one


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy = self.server.proxy
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = proxy.fault_for(f"{self.command} {unquote(self.path)}")
        time.sleep(proxy.delay)
        if fault == "reset":
            return self.reset()
        if fault in REFUSALS:
            status, code = REFUSALS[fault]
            body = f"<Error><Code>{code}</Code><Message>Injected</Message></Error>".encode()
            headers = [("Content-Length", str(len(body)))]
        else:
            status, headers, body = self.ask_upstream(sent)
        if fault == "lose":
            return self.reset()
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if fault in MID_BODY else body)
        if fault == "trickle":
            for byte in body[len(body) // 2 :]:
                if not proxy.closing.wait(0.2):
                    self.wfile.write(bytes([byte]))
        if fault == "stall":
            proxy.closing.wait()
        return self.reset() if fault in MID_BODY else None

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def ask_upstream(self, sent):
        store = http.client.HTTPConnection(self.server.proxy.upstream)
        try:
            asked = {name: value for name, value in self.headers.items() if name != "Expect"}
            store.request(self.command, self.path, sent or None, asked)
            response = store.getresponse()
            body = response.read()
        finally:
            store.close()
        length = response.getheader("Content-Length", "0") if self.command == "HEAD" else len(body)
        own = ("connection", "transfer-encoding", "content-length")
        headers = [pair for pair in response.getheaders() if pair[0].lower() not in own]
        return response.status, [*headers, ("Content-Length", str(length))], body

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
