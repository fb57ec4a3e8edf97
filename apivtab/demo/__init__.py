"""A small exchange-rate API on loopback, for trying apivtab with no network."""

from apivtab.demo.server import HOST, running

__all__ = ["HOST", "running"]
