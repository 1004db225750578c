"""A viser server that keeps a scene private."""

import io
import ipaddress
import re
import socket
from contextlib import redirect_stdout, suppress
from threading import Lock
from typing import Any

from gsst.errors import GsstError
from gsst.viewer.settings import ServerSettings

# Any port, so that the page also works at the near end of an SSH tunnel.
_LOCAL_PAGES = re.compile(r"https?://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")
_starting = Lock()  # two threads must not swap `websockets.serve` at once


def start_server(settings: ServerSettings) -> Any:
    """A running `viser.ViserServer`. On loopback, it talks only to pages from this machine."""
    try:
        import viser
        import websockets.asyncio.server as websockets
    except ImportError as error:
        raise GsstError("The browser view needs the viser package: pip install viser") from error

    class Server(viser.ViserServer):
        def request_share_url(self, verbose: bool = True) -> None:
            """viser would open a public tunnel at any client's request."""

    address, port = _free_address(settings)
    with _starting:
        serve = websockets.serve

        def serve_privately(handler: Any, *arguments: Any, **options: Any) -> Any:
            """A browser lets any site open a socket to loopback, and viser never checks who asks."""
            if getattr(handler, "__module__", "").startswith("viser."):  # and not a server of the host's
                options["origins"] = [_LOCAL_PAGES, None]
            return serve(handler, *arguments, **options)

        if ipaddress.ip_address(address).is_loopback:
            websockets.serve = serve_privately  # type: ignore[assignment, misc]
        try:
            with redirect_stdout(io.StringIO()):  # viser's banner
                return Server(address, port, label="gsst", verbose=False)
        finally:
            websockets.serve = serve  # type: ignore[misc]


def stop_server(server: Any) -> None:
    # Older visers may write to their event loop just after it has ended, and the server with it.
    with _starting, redirect_stdout(io.StringIO()), suppress(RuntimeError):
        server.stop()


def server_url(server: Any) -> str:
    host = server.get_host()
    return f"http://{f'[{host}]' if ':' in host else host}:{server.get_port()}"


def _free_address(settings: ServerSettings) -> tuple[str, int]:
    """viser waits for ever on an address that it cannot bind, so one is tried out first."""
    problem: Exception | None = None
    for port in range(settings.port, min(settings.port + 100, 65536)):
        try:
            family, _, _, _, address = min(socket.getaddrinfo(settings.host, port, type=socket.SOCK_STREAM))
        except (OSError, UnicodeError) as error:
            problem = error
            break
        try:
            with socket.create_server(address[:2], family=family) as trial:
                return str(address[0]), trial.getsockname()[1]  # Older visers do not tell what port 0 became.
        except OSError as error:
            problem = error
    raise GsstError(
        f"Cannot serve on {settings.host!r}, port {settings.port}: {problem}. Choose another host or port."
    )
