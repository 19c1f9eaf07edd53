"""One command's run: its output, and Hermes's wish to interrupt it."""

import base64
import contextlib
import json
import socket
import threading
import time
from typing import Any

from tools.environments import base  # type: ignore[import-not-found]
from tools.interrupt import is_interrupted  # type: ignore[import-not-found]

from .service import HermboxError, Service

# What a bounded capture keeps of each end. Hermes cuts that down to tool_output.max_bytes.
KEPT_BYTES = 2 << 20
POLL_SECONDS = 0.05
# How long hermbox is given to say that it has killed an interrupted command.
KILL_SECONDS = 10


class Output:
    def __init__(self, *, bounded: bool) -> None:
        self._bounded = bounded
        self._data = bytearray()
        self._omitted = 0

    def add(self, chunk: bytes) -> None:
        self._data += chunk
        if self._bounded and len(self._data) > 3 * KEPT_BYTES:
            self._omitted += len(self._data) - 2 * KEPT_BYTES
            del self._data[KEPT_BYTES:-KEPT_BYTES]

    def text(self) -> str:
        gap = f"\n[{self._omitted} bytes left out]\n".encode() if self._omitted else b""
        return (self._data[:KEPT_BYTES] + gap + self._data[KEPT_BYTES:]).decode(errors="replace")


class Command:
    """Reads in a thread of its own, because Hermes signals an interrupt to the calling one."""

    def __init__(self, service: Service, request: dict[str, Any], output: Output) -> None:
        self._service = service
        self._request = request
        self._output = output
        self._socket: socket.socket | None = None
        self._abandoned = False
        self._result: dict[str, Any] | None = None
        self._error: Exception = HermboxError("hermbox stopped before the command ended")

    def run(self) -> dict[str, Any]:
        """Return hermbox's result."""
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        activity = {"start": time.monotonic(), "last_touch": time.monotonic()}
        try:
            reader.join(POLL_SECONDS)
            while reader.is_alive() and not is_interrupted():
                base.touch_activity_if_due(activity, "terminal command running")
                reader.join(POLL_SECONDS)
        finally:
            self._abandoned = reader.is_alive()
            self._hang_up_if_abandoned()
        reader.join(KILL_SECONDS)
        if self._result is not None:
            return self._result
        if self._abandoned:
            return {"status": "interrupted", "exit_code": 130}
        raise self._error

    def _sent(self, connection: socket.socket) -> None:
        self._socket = connection
        self._hang_up_if_abandoned()

    def _hang_up_if_abandoned(self) -> None:
        # hermbox kills the command of a client that hangs up. The other half stays open for the result.
        if self._abandoned and self._socket:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)

    def _read(self) -> None:
        try:
            with self._service.request("POST", "exec/stream", self._request, on_sent=self._sent) as events:
                for event in map(json.loads, events):
                    self._output.add(base64.b64decode(event.get("stdout", "")))
                    self._result = event.get("result")
        except Exception as error:  # run raises it, in the caller's thread
            self._error = error
