"""The wizard as a local web page. It needs the extra `studio`."""

from apivtab.wizard.studio.server import Studio
from apivtab.wizard.studio.workspace import Workspace

__all__ = ["Studio", "Workspace"]
