"""The `zonat` program. Only the command that is called is imported, so that `zonat ask` starts fast."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from zonat_client.client import Client
from zonat_client.commands.options import with_option_groups
from zonat_client.commands.output import note, start_logging
from zonat_client.errors import ZonatError

COMMANDS = {
    "run": "zonat_server.cli.run:run",
    "serve": "zonat_server.cli.serve:serve",
    "create": "zonat_client.commands.studies:create",
    "work": "zonat_client.commands.work:work",
    "ask": "zonat_client.commands.trials:ask",
    "tell": "zonat_client.commands.trials:tell",
    "list": "zonat_client.commands.status:list_studies",
    "status": "zonat_client.commands.status:status",
    "best": "zonat_client.commands.status:best",
    "report": "zonat_server.cli.report:report",
    "budget": "zonat_client.commands.studies:budget",
    "export": "zonat_client.commands.exchange:export",
    "import": "zonat_client.commands.exchange:import_results",
    "backup": "zonat_server.cli.backup:backup",
    "delete": "zonat_client.commands.studies:delete",
}


class Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            self.commands = dict.fromkeys(COMMANDS, self)  # the names among which typer suggests one
            return None
        module, function = COMMANDS[cmd_name].split(":")
        single = typer.Typer(add_completion=False)
        # A negative value looks like an option, so `tell` sorts its own arguments.
        register = single.command(cmd_name, context_settings={"ignore_unknown_options": cmd_name == "tell"})
        register(with_option_groups(getattr(import_module(module), function)))
        return typer.main.get_command(single)

    def invoke(self, ctx: Any) -> None:
        """The one place where an error becomes a message and an exit code."""
        try:
            super().invoke(ctx)
            sys.stdout.flush()  # here, a full disk or a closed pipe can still be answered
        except ZonatError as error:
            note(f"zonat: {error}")
            raise typer.Exit(error.exit_code) from None
        except BrokenPipeError:
            raise  # typer ends quietly
        except OSError as error:
            note(f"zonat: {error}")
            raise typer.Exit(1) from None


def _open_database(path: Path, *, create: bool) -> Client:
    from zonat_server.local import open_local

    return open_local(path, create=create)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"zonat {version('zonat')}")
        raise typer.Exit


app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"obj": _open_database, "help_option_names": ["-h", "--help"]},
)


@app.callback()
def zonat(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Tune an expensive, noisy simulator. `zonat run study.toml` does the whole job."""
    start_logging()


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # each fault that gRPC would log reaches the user as an error
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115 (a daemon may be started with none)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="zonat")
