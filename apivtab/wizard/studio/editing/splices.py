"""Changes to parts of a text that leave every other character as it was."""

import re

from apivtab.wizard.studio.editing.spans import Tag


class Splices:
    """All places refer to the original text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._changes: list[tuple[int, int, str]] = []

    def replace(self, start: int, end: int, text: str) -> None:
        self._changes.append((start, end, text))

    def remove(self, tag: Tag) -> None:
        """With its line, if nothing else stands there. Comments inside it stay."""
        comments = re.findall(r"<!--.*?-->", self._text[tag.content_start : tag.end], re.DOTALL)
        line_start, line_end = self._line_start(tag), self._line_end(tag)
        if comments or self._text[line_start : tag.start].strip() or self._text[tag.end : line_end].strip():
            self.replace(tag.start, tag.end, " ".join(comments))
        else:
            self.replace(line_start, line_end + 1, "")

    def insert_after(self, tag: Tag, markup: str) -> None:
        """On a line of its own. A comment at the end of the tag's line stays with the tag."""
        rest = re.compile(r"[ \t]*(?:<!--(?:(?!-->).)*-->[ \t]*)*\n").match(self._text, tag.end)
        if rest:
            self.replace(rest.end(), rest.end(), f"{self._indent(tag)}{markup}\n")
        else:
            self.replace(tag.end, tag.end, f"\n{self._indent(tag)}{markup}")

    def insert_before(self, tag: Tag, markup: str) -> None:
        start = self._line_start(tag)
        if self._text[start : tag.start].strip():
            self.replace(tag.start, tag.start, markup)
        else:
            self.replace(start, start, f"{self._indent(tag)}{markup}\n")

    def result(self) -> str:
        pieces, position = [], 0
        for start, end, text in sorted(self._changes, key=lambda change: change[:2]):
            pieces += [self._text[position:start], text]
            position = max(position, end)
        return "".join(pieces) + self._text[position:]

    def _indent(self, tag: Tag) -> str:
        line = self._text[self._line_start(tag) : tag.start]
        return line[: len(line) - len(line.lstrip())]

    def _line_start(self, tag: Tag) -> int:
        return self._text.rfind("\n", 0, tag.start) + 1

    def _line_end(self, tag: Tag) -> int:
        return (self._text + "\n").find("\n", tag.end)
