"""Running the command line: in this process where that will do, else as a process or under a terminal."""

import contextlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass

from click.testing import CliRunner

from apivtab.cli import main

APIVTAB = [sys.executable, "-m", "apivtab"]


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def run(*args, stdin=None, env=None):
    """`apivtab ARGS` in this process, which is quick. `env` adds to the environment."""
    result = CliRunner().invoke(main, list(map(str, args)), input=stdin, env=env, catch_exceptions=False)
    return Ran(result.exit_code, result.stdout_bytes.decode(), result.stderr)


def start(*args, env=None, **popen):
    """`apivtab ARGS` as a process with text pipes, for tests of signals and streaming. Use it in a `with`."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*APIVTAB, *map(str, args)], env=os.environ | (env or {}), text=True, **streams | popen)


def run_process(*args, stdin="", timeout=60, **popen):
    """`apivtab ARGS` as a process, to its end."""
    with start(*args, **popen) as process:
        try:
            out, err = process.communicate(stdin, timeout)
        finally:
            process.kill()
    return Ran(process.returncode, out, err)


def run_in_terminal(*args, typed="", columns=80, env=None, timeout=60):
    """`apivtab ARGS` with all three streams on a terminal. `out` is everything that the terminal was sent."""
    import pty
    import select
    import termios

    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, columns))
    env = {"COLUMNS": str(columns), "TERM": "dumb", **(env or {})}
    shown = b""
    with start(*args, env=env, stdin=device, stdout=device, stderr=device) as process:
        os.close(device)
        try:
            with contextlib.suppress(OSError):  # Linux ends a terminal's output with EIO.
                while select.select([screen], [], [], timeout)[0] and (data := os.read(screen, 65536)):
                    if typed and not shown:  # Like a person, wait until the program has said something.
                        os.write(screen, typed.encode())
                    shown += data
            process.wait(5)
        finally:
            process.kill()
            os.close(screen)
    return Ran(process.returncode, shown.decode().replace("\r\n", "\n"), "")
