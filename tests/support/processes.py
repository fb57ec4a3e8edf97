"""Real servers, each a process on a free loopback port."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time

HOST = "127.0.0.1"


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def serving(*command, env=None, cwd=None, timeout=60):
    """Runs a server for the length of the block, and yields its address once it accepts connections.

    `{port}` in the command or in `env` stands for the port. The command must bind to 127.0.0.1 itself.
    """
    port = free_port()
    command = [str(part).replace("{port}", str(port)) for part in command]
    env = os.environ | {name: str(value).replace("{port}", str(port)) for name, value in (env or {}).items()}
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + timeout
            while not _accepts(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{' '.join(command)} did not start:\n{log.read().decode(errors='replace')}")
                time.sleep(0.05)
            yield f"http://{HOST}:{port}"
        finally:
            process.terminate()
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
