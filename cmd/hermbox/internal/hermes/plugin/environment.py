"""A hermbox session, in the shape of Hermes's execution environments."""

import base64
import logging
import posixpath
import secrets
import shlex
from pathlib import Path
from typing import Any

from tools.environments import base  # type: ignore[import-not-found]

from .command import Command, Output
from .service import HermboxError, Service, explain

logger = logging.getLogger(__name__)

FAILED = 125
CANNOT_START = 126
FILE_SECONDS = 300
WHEREABOUTS = r'printf "%s\0" "$HOME" "${TMPDIR:-/tmp}"'
NEAREST = 'until cd -- "$1" 2>/dev/null || [ "$1" = / ]; do set -- "$(dirname -- "$1")"; done'


class Environment:
    """Several of Hermes's conversations may share one, each with a directory of its own."""

    # Or Hermes would close the session, and with it the jobs, after every turn.
    _persistent = True

    def __init__(self, service: Service, backend: str, *, task_id: str, cwd: str, timeout: int, approved: bool) -> None:
        self.timeout = timeout
        self.env: dict[str, str] = {}
        self._service = service
        self._approved = approved
        # Two Hermes processes use the same task ids, and must not close each other's sessions.
        self._place = {"backend": backend, "session": f"hermes-{task_id}-{secrets.token_hex(4)}"}

        first = self._own_command(WHEREABOUTS, cwd)
        if _could_not_start(first):  # Hermes guesses /root, which not every sandbox has
            logger.warning("%s", first["error"]["message"])
            first = self._own_command(WHEREABOUTS)
        if first["exit_code"] != 0 or first["stdout"].count("\0") != 2:
            self.cleanup()
            raise HermboxError(explain(first["error"]) if first["error"] else f"{backend} ran no command")
        self._remote_home: str = first["stdout"].split("\0")[0]
        self._temp_dir: str = first["stdout"].split("\0")[1]
        self.cwd = _ended_in(first)

    def get_temp_dir(self) -> str:
        return self._temp_dir

    def execute(
        self,
        command: str,
        cwd: str = "",
        *,
        timeout: float | None = None,
        stdin_data: str | bytes | None = None,
        bounded_capture: bool = False,
        **_: object,
    ) -> dict[str, Any]:
        """Run a command. It never raises, because Hermes would run the command again."""
        output = Output(bounded=bounded_capture)
        try:
            request: dict[str, Any] = {
                **self._place,
                "command": command,
                "cwd": self._absolute(cwd),
                "timeout": timeout or self.timeout,
                "approve": self._approved,
                "merge": True,
                # Only the terminal tool bounds its capture. The file tools would write a mask back.
                "raw": not bounded_capture,
            }
            if stdin_data is not None:
                data = stdin_data.encode(errors="surrogateescape") if isinstance(stdin_data, str) else stdin_data
                request["stdin_base64"] = base64.b64encode(data).decode()
            return self._run(request, output, inherited=not cwd)
        except Exception as error:
            return _answer(FAILED, output, f"hermbox: {error}")

    def _run(self, request: dict[str, Any], output: Output, *, inherited: bool) -> dict[str, Any]:
        result = Command(self._service, request, output).run()
        code, start = result["exit_code"], request["cwd"]
        if result["status"] == "timeout":
            seconds = request["timeout"]
            if any("terminal.timeout" in notice for notice in result["notices"]):  # it gave way to a pin
                seconds = round(result["duration_ms"] / 1000)
            return _answer(code, output, f"Command timed out after {seconds}s")
        if result["status"] == "interrupted":
            return _answer(code, output, "Command interrupted")
        if _could_not_start(result):
            return _answer(CANNOT_START, output, f"hermbox: {result['error']['message']}") | self._leave(start)
        if result["status"] != "ok":
            return _answer(code, output, f"hermbox: {explain(result['error'])}")

        for notice in result["notices"]:
            logger.warning("%s", notice)
        ended = _ended_in(result)
        # A job's poll, in another thread, must not undo a cd that ended meanwhile.
        if ended != start or not inherited:
            self.cwd = ended
        answer = _answer(code, output) | {"cwd": ended, "cwd_observed": True}
        return answer | {"environment_recreated": True} if result.get("recreated") else answer

    def _leave(self, vanished: str) -> dict[str, Any]:
        """Report the nearest directory that is there, or Hermes would ask for this one for ever."""
        found = self._own_command(f"set -- {shlex.quote(vanished)}; {NEAREST}", "~")
        if found["status"] != "ok":
            return {}
        if self.cwd == vanished:
            self.cwd = _ended_in(found)
        return {"cwd": _ended_in(found), "cwd_observed": True}

    def _absolute(self, directory: str) -> str:
        if directory == "~" or directory.startswith("~/"):
            directory = self._remote_home + directory[1:]
        return posixpath.normpath(posixpath.join(self.cwd, directory))

    def _own_command(self, text: str, cwd: str = "") -> Any:
        return self._service.json("POST", "exec", {**self._place, "command": text, "cwd": cwd})

    def fetch_realpath(self, remote_path: str) -> str | None:
        """Return None for a path that is missing, or that hermbox would not deliver."""
        try:
            info = self._service.json("GET", "files/stat", timeout=FILE_SECONDS, path=remote_path, **self._place)
        except HermboxError as error:
            logger.info("%s", error)
            return None
        return str(info["path"])

    def fetch_file(self, remote_path: str, local_dest: Path | str, *, max_bytes: int) -> None:
        query = {**self._place, "path": remote_path, "max_bytes": str(max_bytes)}
        try:
            with self._service.request("GET", "files", query=query, timeout=FILE_SECONDS) as response:
                content = response.read()
            Path(local_dest).write_bytes(content)
        except (HermboxError, OSError) as error:
            raise base.FileFetchError(str(error)) from error

    def cleanup(self) -> None:
        """Close the session. A sandbox that it was the last to use is stopped."""
        try:
            self._service.json("DELETE", "sessions", timeout=FILE_SECONDS, session=self._place["session"], all="true")
        except HermboxError as error:  # it is closed already, or hermbox will stop the sandbox when it lies idle
            logger.info("%s", error)


def _could_not_start(result: dict[str, Any]) -> bool:
    return bool(result["status"] == "error" and result["error"]["kind"] == "invalid")


def _ended_in(result: dict[str, Any]) -> str:
    return str(result.get("ended_in", result["cwd"]))


def _answer(code: int, output: Output, note: str = "") -> dict[str, Any]:
    text = output.text()
    if note:
        text += f"\n[{note}]" if text else f"[{note}]"
    # Hermes reads returncode, and its guide says exit_code.
    return {"output": text, "returncode": code, "exit_code": code}
