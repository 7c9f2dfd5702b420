"""The commands that only the full install has. The program itself is the client's."""

from zonat_client.commands.program import COMMANDS, app, main

__all__ = ["COMMANDS", "app", "main"]
