"""The explorer's HTTP server. It answers GET alone, and only under the names it was given."""

import logging
import re
import socket
import socketserver
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from relray.errors import ImageError, RelrayError
from relray.explorer.api import Api, Reply, json_reply
from relray.explorer.catalog import Catalog, Filters, NotFoundError
from relray.search.library import Library

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",  # no other site may embed the photos
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
log = logging.getLogger(__name__)


class Explorer(socketserver.ThreadingTCPServer):
    """Listens once it is made. Port 0 picks a free one."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(
        self, library: Library, host: str, port: int, allowed_hosts: Iterable[str] = ()
    ) -> None:
        self.api = Api(Catalog(library))
        self.names = {*LOOPBACK_NAMES, host.lower(), *map(_host_name, allowed_hosts)}
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise RelrayError(
                f"Cannot listen on {host}, port {port} ({error.strerror}): "
                "choose another --port or --host."
            ) from error
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}/"

    def warm_up(self) -> None:
        """Builds the indexes and loads the text models in the background, before anyone asks."""

        def work() -> None:
            # The page reports these when the user gets there. The last means it has been closed.
            with suppress(RelrayError, OSError, RuntimeError):
                self.api.catalog.facets(Filters(), "", 1)
                self.api.catalog.search("a dog", "", "auto", Filters(), 0, 1)

        threading.Thread(target=work, daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # browsers drop what has scrolled by
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Explorer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def do_GET(self) -> None:
        status, reply = self._outcome()
        self.send_response_only(status)
        caching = f"private, max-age={reply.max_age}" if reply.max_age else "no-store"
        headers = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body))}
        for name, value in {**headers, "Cache-Control": caching, **_HEADERS}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body)

    do_HEAD = do_GET

    def _outcome(self) -> tuple[HTTPStatus, Reply]:
        # Any web site can point its own name at 127.0.0.1, but it cannot change the Host it sends.
        if _host_name(self.headers.get("Host", "")) not in self.server.names:
            message = "This host name is not allowed: start relray explore with --allowed-host."
            return HTTPStatus.FORBIDDEN, json_reply({"error": message})
        path, _, query = self.path.partition("?")
        try:
            return HTTPStatus.OK, self.server.api.answer(path, query)
        except (NotFoundError, ImageError) as error:
            return HTTPStatus.NOT_FOUND, json_reply({"error": str(error)})
        except RelrayError as error:
            return HTTPStatus.BAD_REQUEST, json_reply({"error": str(error)})
        except Exception:
            log.exception("Could not answer %a", self.path)
            message = "The explorer failed: its terminal has the details."
            return HTTPStatus.INTERNAL_SERVER_ERROR, json_reply({"error": message})

    def log_message(self, format: str, *arguments: Any) -> None:
        """Requests are not logged: they hold what people search for."""


def _host_name(host: str) -> str:
    """Without its port, and without the brackets of an IPv6 address."""
    return re.sub(r":\d+$", "", host.strip().lower()).strip("[]")
