"""Programs that load the extension."""

import json
import os
import shutil
import subprocess
import tempfile
import textwrap
import time
from pathlib import Path

import pytest

from support.profiles import rsd

SYSTEM_PYTHON = "/usr/bin/python3"
IDS = rsd("id:integer", URI="API/t")
_END = "end of the answer"


class SqlError(Exception):
    pass


def needs(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def literal(text):
    return "'" + str(text).replace("'", "''") + "'"


def attaching(*arguments):
    return f"SELECT apivtab_attach({', '.join(map(literal, arguments))})"


class Shell:
    """The stock sqlite3 shell, kept running. Calling it with SQL gives the rows, or raises what it printed."""

    def __init__(self, library, database=":memory:", env=None, **popen):
        needs("sqlite3")
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._errors_read = 0
        self.process = subprocess.Popen(
            ["sqlite3", "-json", "-cmd", f".load '{library}'", database],
            env=os.environ | (env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            encoding="utf-8",
            **popen,
        )

    def __call__(self, sql):
        self.send(sql)
        return self.answer()

    def send(self, sql):
        self.process.stdin.write(f"{sql}{'' if sql.startswith('.') else ';'}\n.print {_END}\n")
        self.process.stdin.flush()

    def answer(self):
        printed = ""
        while (line := self.process.stdout.readline()) and not line.endswith(f"{_END}\n"):
            printed += line
        if (errors := self.errors()) or not line:
            raise SqlError(errors)
        return json.loads(printed or "[]", object_pairs_hook=lambda pairs: tuple(value for _, value in pairs))

    def attach(self, *arguments):
        return self(attaching(*arguments))[0][0]

    def errors(self):
        """What has come on stderr since the last look."""
        data = os.pread(self._errors.fileno(), 1 << 20, self._errors_read)
        self._errors_read += len(data)
        return data.decode()

    def close(self):
        """Ends the shell as its user would, and returns its last words."""
        if self._errors.closed:
            return ""
        with self.process, self._errors:
            try:
                self.process.communicate(timeout=20)
            finally:
                self.process.kill()
            return self.errors()


def in_system_python(library, script, **popen):
    """Starts a script that finds `con`, a connection of Python's own sqlite3 with the extension loaded."""
    needs(SYSTEM_PYTHON)
    opening = (
        "import os, sqlite3\ncon = sqlite3.connect(':memory:')\ncon.enable_load_extension(True)\n"
        f"con.load_extension({str(library)!r})\n"
    )
    command = [SYSTEM_PYTHON, "-I", "-u", "-c", opening + textwrap.dedent(script)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **popen)


def children_of(pid):
    needs_proc()
    return [int(entry.name) for entry in Path("/proc").glob("[0-9]*") if _status(entry.name)[1] == str(pid)]


def has_ended(pid):
    return _status(pid)[0] in "XZ"


def _status(pid):
    """A process's state and its parent."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return "X", ""


def needs_proc():
    if not os.path.isdir("/proc/self"):
        pytest.skip("there is no /proc in which to watch processes")


def descriptors(pid):
    return {int(link.name): os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}


def eventually(test, seconds=10):
    deadline = time.monotonic() + seconds
    while not test():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
