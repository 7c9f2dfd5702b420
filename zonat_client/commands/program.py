"""The `zonat` program, of the full install and of the light one. Only the command that is called is imported."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from zonat_client.commands.installs import FULL, is_full, of_the_server
from zonat_client.commands.output import note, start_logging
from zonat_client.errors import ZonatError

SERVER = "zonat_server"
SECTIONS = {  # of the help; each command with its module and its function
    "Run a study": {
        "run": f"{SERVER}.cli.run:run",
        "serve": f"{SERVER}.cli.serve:serve",
        "create": ".studies:create",
        "work": ".work:work",
        "ask": ".ask:ask",
        "tell": ".tell:tell",
    },
    "Steer it": {name: f".steering:{name}" for name in ("finish", "pause", "resume", "deadline", "budget", "wait")}
    | {"enqueue": ".settings:enqueue", "compare": ".settings:compare"},
    "Read it": {
        "list": ".status:list_studies",
        "status": ".status:status",
        "best": ".status:best",
        "report": f"{SERVER}.cli.report:report",
        "trial": ".trials:trial",
        "files": ".trials:files",
        "replay": ".replay:replay",
    },
    "Look after it": {
        "export": ".exchange:export",
        "import": ".exchange:import_results",
        "backup": f"{SERVER}.cli.backup:backup",
        "delete": ".studies:delete",
        "token": ".token:token",
    },
}
COMMANDS = {name: home for section in SECTIONS.values() for name, home in section.items()}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            from difflib import get_close_matches

            close = "".join(f" Did you mean {name!r}?" for name in get_close_matches(cmd_name, COMMANDS, 1))
            ctx.fail(f"No such command {cmd_name!r}.{close}")
        module, function = COMMANDS[cmd_name].split(":")
        if module.startswith(SERVER):
            return getattr(of_the_server(module, f"`zonat {cmd_name}`"), function)
        return getattr(import_module(module, __package__), function)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        def summary(name: str) -> str:
            if COMMANDS[name].startswith(SERVER) and not is_full():
                return f"(needs {FULL})"
            return self.get_command(ctx, name).get_short_help_str(200)

        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(max(map(len, COMMANDS))), summary(name)) for name in section])

    def invoke(self, ctx: click.Context) -> None:
        """The one place where an error becomes a message and an exit code."""
        try:
            super().invoke(ctx)
            sys.stdout.flush()  # here, a full disk or a closed pipe can still be answered
        except BrokenPipeError:
            raise  # click ends quietly
        except (ZonatError, OSError) as error:
            note(f"zonat: {error}")
            ctx.exit(getattr(error, "exit_code", 1))
        except KeyboardInterrupt:
            ctx.exit(130)


def _print_version(ctx: click.Context, _: Any, wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"zonat {version('zonat')}" if is_full() else f"zonat {version('zonat-client')}, the light install")
        ctx.exit()


@click.group("zonat", cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.option("--version", is_flag=True, callback=_print_version, expose_value=False, help="Print the version.")
def app() -> None:
    """Tune an expensive, noisy simulator. `zonat run study.toml` does the whole job."""
    start_logging()


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # each fault that gRPC would log reaches the user as an error
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115 (a daemon may be started with none)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="zonat")
