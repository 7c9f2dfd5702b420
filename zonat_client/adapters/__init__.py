"""Adapters that need only a client. Those that open a store of their own are in `zonat_server.adapters`."""
