"""Where a document says that its API is."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urljoin

from apivtab.values.urls import origin_of
from apivtab.wizard.importers.openapi.document import Document
from apivtab.wizard.importers.openapi.nodes import mapping, sequence, text
from apivtab.wizard.importers.openapi.operations import TEMPLATE


def base_url(document: Document, own: list[Any], given: Mapping[str, str], beside: str = "") -> str:
    """The first server's address, of `own` or else the document's. It is only a path if no host is known.

    `given` options set a server's variables. A relative address starts at `beside`, or else at the document's.
    """
    if document.is_swagger:
        url = _swagger_url(document)
    else:
        urls = [_server_url(mapping(each), given) for each in own or sequence(document.root.get("servers"))]
        url = urls[0] if urls else "/"
        url = secure if (secure := url.replace("http://", "https://", 1)) in urls else url
    if re.match(r"[\w-]+(?:\.[\w-]+)+(?::\d+)?(?:/|$)", url) and not re.match(r"v?\d+\.\d+(?:/|$)", url):
        url = f"//{url}"
    try:
        return urljoin(beside or document.url or ("https:" if url.startswith("//") else ""), url).rstrip("/")
    except ValueError:
        return ""


def is_complete(url: str) -> bool:
    return "{" not in url and origin_of(url) is not None


def _server_url(server: Mapping[str, Any], given: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        variable = mapping(mapping(server.get("variables")).get(found[1]))
        first_choice = next(map(text, sequence(variable.get("enum"))), found[0])
        return given.get(found[1].lower()) or text(variable.get("default", first_choice))

    return TEMPLATE.sub(value, text(server.get("url")).strip()) or "/"


def _swagger_url(document: Document) -> str:
    host, path = text(document.root.get("host")).strip().rstrip("/"), text(document.root.get("basePath")).strip()
    path = "/" + path.lstrip("/")
    if not host or "://" in host:
        return host + path
    schemes = [text(scheme).lower() for scheme in sequence(document.root.get("schemes"))]
    # A server that gave its own document over http is known to answer there.
    is_here = document.url.startswith(f"http://{host}/") and "http" in schemes
    scheme = "http:" if is_here else "https:" if "https" in schemes else "http:" if "http" in schemes else ""
    return f"{scheme}//{host}{path}"
