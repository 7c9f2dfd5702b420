"""The commands that need only a client. `zonat_server.cli` gathers them into the `zonat` program."""
