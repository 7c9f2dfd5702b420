"""One view of a study, served live and read-only or written as a file. It sees a study only through a `Client`."""

from zonat_server.dashboard.listener import serve_page

__all__ = ["serve_page"]
