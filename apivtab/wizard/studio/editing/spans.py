"""The engine's own reading of RSD markup, with the place of every element and attribute in the text."""

import re
from dataclasses import dataclass, field

from apivtab.script.markup import Element, MarkupReader

Span = tuple[int, int]


@dataclass(eq=False)
class Tag:
    source: str
    element: Element
    start: int
    attributes_end: int
    content_start: int = 0
    content_end: int | None = None  # None if it has no closing tag.
    end: int = 0
    attributes: dict[str, Span] = field(default_factory=dict)  # Each with the space before it.
    children: list["Tag"] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.element.tag

    @property
    def markup(self) -> str:
        return self.source[self.start : self.end]

    @property
    def value(self) -> str:
        """What a `set` sets."""
        return self.element.attributes.get("value", "".join(c for c in self.element.children if isinstance(c, str)))

    def get(self, *names: str) -> str:
        """The first of these attributes that it has."""
        return next((self.element.attributes[name] for name in names if name in self.element.attributes), "")


def read_tags(text: str, file: str) -> list[Tag]:
    """The top-level elements. Lines must end in a line feed alone."""
    reader = _Locating(text, file)
    reader.read()
    return reader.tags[id(reader.open[0])].children


class _Locating(MarkupReader):
    def __init__(self, source: str, file: str) -> None:
        super().__init__(source, file)
        self.tags = {id(self.open[0]): Tag(source, self.open[0], 0, 0)}
        self._attributes: dict[str, Span] = {}

    def start(self, tag: str, found: re.Match[str]) -> int:
        parent, self._attributes = self.open[-1], {}
        end = super().start(tag, found)
        element = parent.children[-1]
        assert isinstance(element, Element)
        last = max((span[1] for span in self._attributes.values()), default=found.end())
        self.tags[id(element)] = Tag(
            self.source, element, found.start(), last, end, end=end, attributes=self._attributes
        )
        self.tags[id(parent)].children.append(self.tags[id(element)])
        return end

    def read_attribute(self, element: Element, position: int) -> int:
        known = len(element.attributes)
        end = super().read_attribute(element, position)
        if len(element.attributes) > known:
            self._attributes[next(reversed(element.attributes))] = (position, end)
        return end

    def close(self, tag: str, found: re.Match[str]) -> int:
        innermost = self.tags[id(self.open[-1])]
        end = super().close(tag, found)
        closed = innermost if innermost.kind == tag else innermost.children[-1]
        closed.content_end, closed.end = found.start(), end
        return end
