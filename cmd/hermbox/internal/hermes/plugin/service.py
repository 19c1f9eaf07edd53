"""A resident `hermbox serve` that belongs to this process, and calls to it."""

import contextlib
import http.client
import json
import logging
import os
import secrets
import socket
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlencode, urlsplit

logger = logging.getLogger(__name__)

MAX_SOCKET_PATH = 100


class HermboxError(Exception):
    """hermbox could not be reached, or said no."""


def explain(error: dict[str, str]) -> str:
    return "; ".join(part for part in (error["message"], error["hint"]) if part)


class Program:
    """The hermbox that installed a plugin folder, for the profile which holds that folder."""

    def __init__(self, folder: Path) -> None:
        self.path = Path(os.fsdecode((folder / "program").read_bytes()))
        self.profile = folder.parent.parent

    def _environment(self) -> dict[str, str]:
        """A gateway that serves several profiles has the variables of the one that launched it."""
        try:
            from tools.environments.local import served_profile_child_env  # type: ignore[import-not-found]
        except ImportError:  # this Hermes serves one profile from each process
            return dict(os.environ)
        return dict(served_profile_child_env(os.environ, target_home=self.profile, inherit_credentials=True))

    def start(self, *args: str, cwd: Path | None = None) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                [self.path, *args, "--json"],
                cwd=cwd,
                env={**self._environment(), "HERMES_HOME": str(self.profile)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for one command, and Hermes passes it on
            )
        except OSError as error:
            moved = "if hermbox has moved, run `hermbox hermes install` again"
            raise HermboxError(f"{error}; {'check terminal.cwd' if cwd and not cwd.is_dir() else moved}") from error

    def ask(self, *args: str) -> Any:
        process = self.start(*args)
        answer, messages = process.communicate()
        if process.returncode != 0:
            raise HermboxError(messages.decode(errors="replace").strip())
        return json.loads(answer)


class Service:
    """Starts `hermbox serve` when it is first needed, and again if it has died.

    The token comes through a pipe and stays in memory. The server stops when its stdin
    closes, so it never outlives this process.
    """

    def __init__(self, program: Program, directory: Path) -> None:
        self.program = program
        self.directory = directory
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._address: dict[str, str] = {}

    def json(
        self, method: str, path: str, body: object = None, /, *, timeout: float | None = None, **query: str
    ) -> Any:
        with self.request(method, path, body, query=query, timeout=timeout) as response:
            return json.load(response)

    @contextlib.contextmanager
    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: dict[str, str] | None = None,
        timeout: float | None = None,
        on_sent: Callable[[socket.socket], None] | None = None,
    ) -> Iterator[http.client.HTTPResponse]:
        """Make one call on a connection of its own, and never repeat it: a command may have run."""
        data = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        target = f"/v1/{path}?{urlencode(query)}" if query else f"/v1/{path}"
        address = self._running()
        try:
            with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
                connection.sock = _connect(address, timeout)
                # The server may refuse a body before it has all of it. Its answer says why.
                with contextlib.suppress(BrokenPipeError):
                    connection.request(method, target, data, {"Authorization": f"Bearer {address['token']}"})
                if on_sent:
                    on_sent(connection.sock)
                with connection.getresponse() as response:
                    if response.status != http.HTTPStatus.OK:
                        raise HermboxError(explain(json.load(response)["error"]))
                    yield response
        except (OSError, http.client.HTTPException) as error:
            raise HermboxError(f"the call to hermbox failed: {error!r}") from error

    def _running(self) -> dict[str, str]:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            return self._address

    def _start(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()
        if "socket" in self._address:
            Path(self._address["socket"]).unlink(missing_ok=True)
        # No jail or mount is ever given this folder.
        path = self.program.profile / "hermbox" / f"{secrets.token_hex(4)}.sock"
        fits = hasattr(socket, "AF_UNIX") and len(os.fsencode(path)) <= MAX_SOCKET_PATH
        where = ["--socket", str(path)] if fits else []
        process = self.program.start("serve", "--exit-with-stdin", *where, cwd=self.directory)
        assert process.stdout and process.stderr
        last_words: deque[str] = deque(maxlen=4)
        relay = threading.Thread(target=_relay, args=(process.stderr, last_words), daemon=True)
        relay.start()
        with process.stdout:
            greeting = process.stdout.readline()
        if not greeting:
            process.wait()
            relay.join(timeout=1)
            raise HermboxError("hermbox serve did not start: " + " ".join(last_words))
        self._process, self._address = process, json.loads(greeting)


def _connect(address: dict[str, str], timeout: float | None) -> socket.socket:
    if "socket" not in address:
        url = urlsplit(address["url"])
        return socket.create_connection((url.hostname, url.port or 0), timeout)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        connection.connect(address["socket"])
    except OSError:
        connection.close()
        raise
    return connection


def _relay(messages: IO[bytes], last_words: deque[str]) -> None:
    with messages:
        for line in messages:
            last_words.append(line.decode(errors="replace").strip())
            logger.warning("%s", last_words[-1])
