"""The host's current folder and environment, which the worker takes on as they change."""

import contextlib
import os

import msgspec

from apivtab.sqlite.extension.channel import Channel


class Surroundings(msgspec.Struct, frozen=True, array_like=True):
    folder: bytes
    environment: tuple[bytes, ...]

    @staticmethod
    def of(host: Channel) -> "Surroundings":
        folder, environment = host.ask("surroundings")
        return Surroundings(folder, tuple(environment))

    def enter(self) -> None:
        # A folder that has been removed holds no profile, and neither may the one before it seem to.
        try:
            os.chdir(self.folder)
        except OSError:
            with contextlib.suppress(OSError):
                os.chdir("/")
        wanted = {name: value for name, _, value in (entry.partition(b"=") for entry in self.environment) if name}
        present = dict(os.environb)
        for name in present.keys() - wanted.keys():
            del os.environb[name]
        os.environb.update(wanted.items() - present.items())
