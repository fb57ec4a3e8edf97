"""Sending requests: connections, retries, throttling and authentication."""

from apivtab.http.cancel import Cancel
from apivtab.http.client import Client
from apivtab.http.messages import Reply, Request

__all__ = ["Cancel", "Client", "Reply", "Request"]
