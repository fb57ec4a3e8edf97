"""Names tables after their paths: `/orders` is `orders`, `/orders/{id}/lines` is `order_lines`."""

import re
from collections import Counter
from collections.abc import Sequence

import apsw

from apivtab.wizard.importers.openapi.operations import TEMPLATE, segments_of
from apivtab.wizard.names import identifier, singular, unused

_LONGEST = 64
_PREFIX = re.compile(r"apis?|rest|v?\d+(?:[._]\d+)*(?:(?:alpha|beta)\d*)?|latest", re.IGNORECASE)
_SUFFIX = re.compile(r"\.(?:json|xml|csv|\{\w+\})$|\{(?:format|mediaTypeExtension)\}$")
# Windows has no files of these names.
_DEVICE = re.compile(r"con|prn|aux|nul|(?:com|lpt)\d")


def table_names(paths: Sequence[str]) -> dict[str, str]:
    """Each path gets the shortest of its names that no other path wants, or the plain name if it is the plainest."""
    candidates = {path: _candidates(path) for path in paths}
    names: dict[str, str] = {}
    taken: set[str] = set()
    for level in range(3):
        pending = [path for path in paths if path not in names]
        ranks = Counter((candidates[path][level], path.count("{")) for path in pending)
        for path in sorted(pending, key=lambda path: path.count("{")):
            name = candidates[path][level]
            if level == 2 or (name not in taken and ranks[name, path.count("{")] == 1):
                names[path] = unused(name, taken)
    return names


def resource_before(path: str, parameter: str | None = None) -> str:
    """What the parameter, or else the whole path, names one of: `order` in `/orders/{id}`."""
    before = path.partition(f"{{{parameter}}}")[0] if parameter else path
    nouns = [segment for segment in segments_of(before) if "{" not in segment and not _PREFIX.fullmatch(segment)]
    return singular(_snake(_SUFFIX.sub("", nouns[-1]))) if nouns else ""


def _candidates(path: str) -> list[str]:
    segments = [segment for each in segments_of(path) if (segment := _SUFFIX.sub("", each))]
    start = next((n for n, segment in enumerate(segments) if not _PREFIX.fullmatch(segment)), len(segments) - 1)
    own = _words(segments[start:])
    inner = [_snake(name) for name in TEMPLATE.findall("/".join(segments[start:-1]))]
    by_inner = [*own, "for", *inner] if inner else _words(segments)
    return [_fitted(words) for words in (own, by_inner, _words(segments))]


def _words(segments: list[str]) -> list[str]:
    words: list[str] = []
    keys: list[str] = []
    for segment in segments:
        if fixed := _snake(TEMPLATE.sub(" ", segment)):
            words[-1:] = [singular(word) if keys else word for word in words[-1:]]
            words.append(fixed)
            keys = []
        keys += map(_snake, TEMPLATE.findall(segment))
    noun = singular(words[-1]) if words else ""
    keys = [key.removeprefix(f"{noun}_").removeprefix(f"{noun.rpartition('_')[2]}_") for key in keys]
    return [*words, "by", *keys] if keys else words


def _fitted(words: list[str]) -> str:
    """The end of a path says the most, so a long name loses its start."""
    while len(words) > 1 and len("_".join(words)) > _LONGEST:
        words = words[1:]
    name = identifier("_".join(words)[:_LONGEST]) or "root"
    if name.startswith("sqlite_"):
        return f"api_{name}"
    return f"{name}_table" if name.upper() in apsw.keywords or _DEVICE.fullmatch(name) else name


def _snake(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", name).strip("_").lower()
