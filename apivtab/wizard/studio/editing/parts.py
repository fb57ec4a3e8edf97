"""Sorts a file's elements into those that the form stands for and those that it leaves alone."""

from collections import Counter

from apivtab.profile.settings import PAGING_SETTINGS
from apivtab.script.syntax import FETCHING_OPS
from apivtab.wizard.names import identifier
from apivtab.wizard.studio.editing.spans import Tag, read_tags

ROW_PATH = "repeatelement"
REQUEST_SETTINGS = ("uri", "method", "contenttype", "data", "format", ROW_PATH)
_SYNONYMS = {"jsonpath": ROW_PATH, "xpath": ROW_PATH}
_HEADER = ("header:name", "header:value")


class Parts:
    """The form stands for a setting only where the file sets it outright: outside every condition, loop and call."""

    def __init__(self, text: str, file: str) -> None:
        self.text = text
        self.info: Tag | None = None
        self.call: Tag | None = None
        self.columns: list[Tag] = []
        self.inputs: dict[str, Tag] = {}
        self.settings: dict[str, Tag] = {}
        self.headers: dict[str, tuple[Tag, Tag]] = {}  # The name's and the value's `set`, by lower-case name.
        self.others: list[Tag] = []
        self.scripted: dict[str, Tag] = {}  # Settings that those others set.
        self.last_header_slot = 0
        self._slots: dict[tuple[str, int], Tag] = {}
        self._filled: Counter[str] = Counter()
        self._sort(read_tags(text, file))
        self._pair_headers()
        self.others.sort(key=lambda tag: tag.start)
        self.includes = [tag for tag in self.others if tag.kind == "include"]

    def _sort(self, tags: list[Tag]) -> None:
        for tag in tags:
            name = tag.get("name").strip()
            if tag.kind == "script" and tag.get("method").strip().upper() in ("", "GET"):
                self._sort(tag.children)
            elif tag.kind == "info":
                self.info = self.info or tag
                self._sort(tag.children)
            elif tag.kind == "attr" and "@" not in name:
                self.columns.append(tag)
            elif tag.kind == "input" and name == identifier(name) and name.lower() not in self.inputs:
                self.inputs[name.lower()] = tag
            elif tag.kind == "call" and tag.get("op").strip().lower() in FETCHING_OPS and _pushes(tag):
                self._add_call(tag)
            elif tag.kind != "set" or tag.children or tag.get("item", "copyfrom") or not self._add_setting(tag):
                self._leave(tag)

    def _add_call(self, tag: Tag) -> None:
        if self.call or tag.get("in", "input"):
            self._leave(tag)
            return
        self.call = tag
        self.others += [child for child in tag.children if child.kind != "push" or child.element.attributes]

    def _add_setting(self, tag: Tag) -> bool:
        name, numbered, slot = _setting_name(tag).partition("#")
        if name in _HEADER and (slot.isdecimal() or not slot):
            self._slots[name, self._take_slot(name, numbered, slot)] = tag
            return True
        if numbered or name not in REQUEST_SETTINGS + PAGING_SETTINGS or self.call:
            return False
        if name in self.settings:
            self._leave(self.settings[name])
        self.settings[name] = tag
        return True

    def _take_slot(self, name: str, numbered: str, slot: str) -> int:
        number = int(slot) if slot.isdecimal() else self._filled[name] + 1 if numbered else 1
        self._filled[name] = max(self._filled[name], number)
        self.last_header_slot = max(self.last_header_slot, number)
        return number

    def _pair_headers(self) -> None:
        for (kind, slot), name in list(self._slots.items()):
            value = self._slots.get((_HEADER[1], slot))
            if kind == _HEADER[0] and value and value.value and name.value.strip().lower() not in ("", *self.headers):
                self.headers[name.value.strip().lower()] = (name, value)
        paired = [tag for pair in self.headers.values() for tag in pair]
        self.others += [tag for tag in self._slots.values() if tag not in paired]

    def _leave(self, tag: Tag) -> None:
        self.others.append(tag)
        inside = [] if tag.kind == "script" else [tag]
        for each in inside:
            inside += each.children
            if each.kind in ("set", "setc"):
                name, numbered, slot = _setting_name(each).partition("#")
                self.scripted.setdefault(name, each)
                if name in _HEADER:
                    self._take_slot(name, numbered, slot)


def _setting_name(tag: Tag) -> str:
    name = tag.get("attr").strip().lower()
    return _SYNONYMS.get(name, name)


def _pushes(tag: Tag) -> bool:
    return tag.kind == "push" or any(map(_pushes, tag.children))
