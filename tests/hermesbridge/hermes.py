"""Stands in for the parts of Hermes Agent that load a terminal provider and that one imports.

As a program, it runs a command on a backend: hermes.py BACKEND COMMAND.
"""

import abc
import importlib.util
import os
import sys
import threading
import types
from pathlib import Path
from typing import Any

PROFILE = Path.home() / ".hermes"

# Hermes interrupts one thread, and not the process.
interrupted: set[int] = set()


class FileFetchError(RuntimeError):
    pass


class EnvironmentConnectionError(RuntimeError):
    def __init__(self, reason: str, *, retry_hint: str = "") -> None:
        super().__init__(f"{reason} {retry_hint}")


class Abstract(abc.ABC):
    @property
    @abc.abstractmethod
    def name(self) -> str: ...

    @abc.abstractmethod
    def is_available(self) -> bool: ...

    @abc.abstractmethod
    def create_environment(self, **keywords: Any) -> Any: ...


# In Hermes these are properties, which a provider cannot simply assign to.
READ_ONLY = ("display_name", "description", "skip_container_guards", "cache_path_base", "default_cwd", "strip_env_keys")


def _module(name: str, **members: object) -> types.ModuleType:
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members)
    return module


def load() -> dict[str, Any]:
    """Import the installed plugin as Hermes does, and return the providers that it registers."""
    provider = type("TerminalEnvironmentProvider", (Abstract,), {name: property(lambda _: None) for name in READ_ONLY})
    _module("agent.terminal_env_provider", TerminalEnvironmentProvider=provider)
    _module("tools.interrupt", is_interrupted=lambda: threading.get_ident() in interrupted)
    base = _module(
        "tools.environments.base",
        FileFetchError=FileFetchError,
        EnvironmentConnectionError=EnvironmentConnectionError,
        touch_activity_if_due=lambda state, _: (state["start"], state["last_touch"]),
    )
    _module("tools.environments", base=base)

    spec = importlib.util.spec_from_file_location("hermes_plugins.hermbox", PROFILE / "plugins/hermbox/__init__.py")
    assert spec and spec.loader
    _module("hermes_plugins")
    plugin = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(plugin)
    registered: list[Any] = []
    plugin.register(types.SimpleNamespace(register_terminal_environment_provider=registered.append))
    return {each.name: each for each in registered}


def create(provider: Any, cwd: str = "", task_id: str = "default") -> Any:
    return provider.create_environment(
        cwd=cwd or provider.default_cwd, timeout=60, task_id=task_id, image="", container_config=None, unknown=True
    )


if __name__ == "__main__":
    result = create(load()[sys.argv[1]]).execute(sys.argv[2], bounded_capture=True)
    print(result["output"], end="", flush=True)
    os._exit(result["returncode"])  # with no cleanup, as in a crash
