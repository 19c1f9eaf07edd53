"""One of hermbox's backends, as Hermes sees it."""

import os
from pathlib import Path
from typing import Any

from agent.terminal_env_provider import TerminalEnvironmentProvider  # type: ignore[import-not-found]
from tools.environments import base  # type: ignore[import-not-found]

from .environment import Environment
from .service import HermboxError, Service


class Provider(TerminalEnvironmentProvider):  # type: ignore[misc]
    # Plain attributes, in place of the base class's read-only properties.
    name: str = ""
    display_name: str = ""
    description: str = ""
    skip_container_guards: bool = False
    cache_path_base: str | None = None
    default_cwd: str | None = None
    strip_env_keys: frozenset[str] = frozenset()

    def __init__(self, service: Service, backend: dict[str, Any]) -> None:
        flags = backend["flags"]
        self._service = service
        self.name = backend["name"]
        self.display_name = backend["display_name"] or self.name
        self.description = backend["description"]
        self.is_remote: bool = flags["is_remote"]
        self.is_container: bool = flags["is_container"]
        self.skip_container_guards = flags["skip_container_guards"]
        self.cache_path_base = flags["cache_path_base"] or None
        self.strip_env_keys = frozenset(flags["strip_env_keys"])
        self.session_isolated_when_nonpersistent: bool = flags["session_isolated_when_nonpersistent"]
        self.default_cwd = "~" if self.is_remote else str(service.directory)
        self.probe_at_prompt_build = not self.is_remote  # a vendor charges for the sandbox

    def is_available(self) -> bool:
        return os.access(self._service.program.path, os.X_OK)

    def probe(self) -> tuple[str, str]:
        try:
            faults = [detail for ok, _, detail in self._health(timeout=2) if not ok]
        except HermboxError as error:
            return "unavailable", str(error)
        return ("needs_setup", faults[0]) if faults else ("ready", "")

    def doctor_checks(self) -> list[tuple[bool, str, str]]:
        try:
            return self._health(timeout=90)
        except HermboxError as error:
            return [(False, self.name, str(error))]

    def _health(self, timeout: float) -> list[tuple[bool, str, str]]:
        checks = self._service.json("GET", f"backends/{self.name}/health", timeout=timeout)
        return [(check["ok"], f"{self.name}: {check['label']}", check["detail"]) for check in checks]

    def setup_instructions(self) -> list[str]:
        return [f"{self.display_name} runs through hermbox. Run `hermbox setup` for its settings and credentials."]

    def create_environment(self, *, cwd: str, timeout: int, task_id: str = "default", **_: object) -> Environment:
        """Ignore the image and the resources: hermbox reads them from the same configuration."""
        if cwd and not self.is_remote:  # as Hermes means it, and not as the jail would
            cwd = str(Path(cwd).expanduser().absolute())
        try:
            return Environment(
                self._service,
                self.name,
                task_id=task_id,
                cwd=cwd,
                timeout=timeout,
                # If Hermes was told not to ask, nobody has said yes, whatever the flag has become since.
                approved=not self.skip_container_guards,
            )
        except HermboxError as error:
            raise base.EnvironmentConnectionError(str(error), retry_hint="Run `hermbox doctor`.") from error
