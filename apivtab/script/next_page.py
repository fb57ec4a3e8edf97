"""What one run of a script says about the page after it."""

from apivtab.errors import MissingInput
from apivtab.script.markup import Place
from apivtab.script.names import CONNECTION, INPUT
from apivtab.values.text import Form, Text, first_unset, plain


class NextPage:
    """`set_late` says that the script also sets `rows@next` once a call has been made."""

    def __init__(self, current: Text | None, set_late: bool) -> None:
        self._current = None if current is None else plain(current)
        self._set_late = set_late
        self.called = False
        self.value: Text | None = None

    def assign(self, value: Text, place: Place) -> None:
        absent = first_unset(value)
        if absent and absent.form is not Form.LINK and absent.name.startswith((INPUT, CONNECTION)):
            raise MissingInput(f"{place}: {absent.name} has no value.", absent.name)
        if self.called or not self._set_late:
            self.value = value
        elif self._current is None:
            self._current = plain(value)  # The file is giving the first page its value.

    def following(self, first_page_default: str | None) -> Text | None:
        """None unless the value is whole and differs from this page's."""
        current = first_page_default if self._current is None else self._current
        if self.value is None or first_unset(self.value) or plain(self.value) in ("", current):
            return None
        # The file wrote a base before the reply's link or cursor, and the last page has left that empty.
        if self.value[-1].replied and not self.value[-1].text and "://" in plain(self.value):
            return None
        return tuple(p._replace(form=Form.LINK) if p.replied and p.form is Form.PLAIN else p for p in self.value)
