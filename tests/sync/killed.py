"""Runs the command line, which kills itself at the Nth step that changes a database: `killed.py N ARGS...`.

The steps are the moment before each commit, and the next statement after it.
"""

import os
import signal
import sys

import apsw

from apivtab.cli import main

steps_left = int(sys.argv.pop(1))
has_committed = False


def step():
    global steps_left
    steps_left -= 1
    if not steps_left:
        os.kill(os.getpid(), signal.SIGKILL)


def committing():
    global has_committed
    if not has_committed:
        step()
    has_committed = True
    return False


def starting(_):
    global has_committed
    if has_committed:
        has_committed = False
        step()


def watch(db):
    if db.filename and not db.filename.endswith(".lock"):
        db.set_commit_hook(committing)
        db.trace_v2(apsw.SQLITE_TRACE_STMT | apsw.SQLITE_TRACE_CLOSE, starting)


apsw.connection_hooks.append(watch)
main()
