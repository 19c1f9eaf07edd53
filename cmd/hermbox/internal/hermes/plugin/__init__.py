"""Offers hermbox's backends to Hermes Agent. `hermbox hermes install` writes this folder."""

import logging
from pathlib import Path
from typing import Any

from .provider import Provider
from .service import Program, Service

logger = logging.getLogger(__name__)

# Hermes has backends of its own by these names.
RESERVED = {"local", "docker", "ssh", "singularity", "modal", "managed_modal", "daytona", "vercel_sandbox"}


def register(ctx: Any) -> None:
    """Register each enabled backend. Nothing stays running until one is used."""
    folder = Path(__file__).absolute().parent
    program = Program(folder)
    backends = [b for b in program.ask("backends") if b["enabled"] and b["name"] not in RESERVED]
    on_this_machine = any(b["selected"] and not b["flags"]["is_remote"] for b in backends)
    service = Service(program, _workspace(program) if on_this_machine else Path.cwd())
    for backend in backends:
        try:
            ctx.register_terminal_environment_provider(Provider(service, backend))
        except ValueError as error:  # a name that this version of Hermes reserves too
            logger.info("hermbox's backend %s is not offered: %s", backend["name"], error)


def _workspace(program: Program) -> Path:
    """Return where to launch hermbox, which decides what a jail may touch.

    It is settled before a model has had a say. The directory that Hermes later asks an
    environment to start in may be one that a command has chosen.
    """
    configured = program.ask("config", "get", "terminal.cwd")["value"]
    return Path(configured or ".").expanduser().absolute()
