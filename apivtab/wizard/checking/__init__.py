"""Finds a profile's faults: in its files, and by trying it against its API."""

from apivtab.profile import GivenOptions, ProfileSource
from apivtab.wizard.draft import Finding
from apivtab.wizard.saving import Folder


def profile_faults(profile: ProfileSource, options: GivenOptions = None) -> list[Finding]:
    """The faults and warnings of all its files, each with its file and line. Sends nothing, and never raises."""
    raise NotImplementedError


def text_faults(folder: Folder, name: str, text: str, options: GivenOptions = None) -> list[Finding]:
    """The same for the unsaved text of one table's file."""
    raise NotImplementedError
