"""`python -m zonat_server.cli` is `zonat`."""

from zonat_server.cli import main

main()
