"""A table from a curl command, as copied from an API's documentation or from a browser."""

from apivtab.wizard.importers.curl.table import Imported, draft_from_curl

__all__ = ["Imported", "draft_from_curl"]
