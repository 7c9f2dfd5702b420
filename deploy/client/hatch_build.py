"""Takes `zonat_client` from the top of the repository, so that there is one copy of the source."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "zonat_client"


class SharedSource(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root).resolve()
        if not (here / PACKAGE).is_dir():  # a source archive holds the package itself
            build_data["force_include"][str(here.parents[1] / PACKAGE)] = PACKAGE
