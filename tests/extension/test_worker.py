"""The worker's life: interrupts, its death, and that of its host."""

import os
import signal
import subprocess
import threading

import apsw
import pytest
from extension.hosts import IDS, SqlError, attaching, children_of, descriptors, eventually, has_ended, in_system_python

from support.profiles import rsd
from support.server import Answer


@pytest.fixture
def folder(api, profile, silence):
    api.route("/t", [{"id": 1}, {"id": 2}])
    return profile(
        t=rsd("id:integer", URI="API/t?say=[_connection.say]"), silent=IDS.replace("API/t", "API/silent"), u=IDS
    )


def test_ctrl_c_in_the_shell_ends_a_wait(api, folder, library):
    command = ["sqlite3", "-interactive", "-cmd", f".load '{library}'"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, process_group=0, **pipes) as shell:
        print(f"{attaching(folder)};\nSELECT * FROM silent;", file=shell.stdin, flush=True)
        eventually(lambda: api.calls)
        workers = children_of(shell.pid)
        os.killpg(shell.pid, signal.SIGINT)
        assert "interrupted" in shell.stderr.readline()
        assert children_of(shell.pid) == workers
        out, errors = shell.communicate("SELECT 40 + max(id) FROM t;\n", 10)
    assert ("42" in out, errors) == (True, "")


def test_ctrl_c_in_python_ends_a_wait_and_other_signals_do_not(api, folder, library):
    script = f"""
        import signal
        con.execute({attaching(folder)!r})
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        print(con.execute("SELECT max(id) FROM t").fetchall())
        signal.setitimer(signal.ITIMER_REAL, 0)
        try:
            try:
                con.execute("SELECT * FROM silent")
            finally:
                print(end="")
        except KeyboardInterrupt:
            print(con.execute("SELECT min(id) FROM t").fetchall())
    """
    with in_system_python(library, script) as host:
        eventually(lambda: "/silent" in api.calls)
        host.send_signal(signal.SIGINT)
        assert host.communicate(timeout=10)[0] == "[(2,)]\n[(1,)]\n"


@pytest.mark.parametrize("is_stuck", [False, True])
def test_an_interrupt_from_another_thread_ends_a_wait(api, folder, db, is_stuck):
    before = children_of(os.getpid())
    db.execute(attaching(folder)).fetchall()
    (worker,) = set(children_of(os.getpid())) - set(before)

    def interrupt():
        eventually(lambda: api.calls)
        if is_stuck:
            os.kill(worker, signal.SIGSTOP)
        db.interrupt()

    threading.Thread(target=interrupt).start()
    with pytest.raises(apsw.InterruptError):
        db.execute("SELECT * FROM silent").fetchall()
    assert has_ended(worker) == is_stuck
    assert db.execute("SELECT count(*) FROM t").get == 2


def test_a_dead_worker_is_an_error_and_the_next_query_works(api, folder, start_shell):
    shell = start_shell(cwd=folder.parent)
    shell.attach("sample", "say=hello")
    shell("CREATE VIRTUAL TABLE stored USING apivtab(profile=sample, table=t)")
    shell(".cd /")
    shell.send("SELECT * FROM silent")
    eventually(lambda: api.calls)
    os.kill(*children_of(shell.process.pid), signal.SIGKILL)
    with pytest.raises(SqlError, match=r"worker process ended \(signal 9\)"):
        shell.answer()
    assert shell("SELECT count(*) FROM t") == [(2,)]

    (worker,) = children_of(shell.process.pid)
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: has_ended(worker))
    (folder / "u.rsd").write_text(rsd("other", URI=f"{api.url}/t"))
    assert shell("SELECT count(*) FROM stored") == [(2,)]
    assert api.calls[1:] == ["/t?say=hello"] * 2
    with pytest.raises(SqlError, match="u: its columns have changed"):
        shell("SELECT * FROM u")


def test_a_new_worker_does_not_end_a_scan_of_the_old_one_early(folder, db):
    before = children_of(os.getpid())
    rows = db.execute(f"{attaching(folder)}; SELECT id FROM t")
    assert [next(rows), next(rows)][1] == (1,)
    (worker,) = set(children_of(os.getpid())) - set(before)
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: has_ended(worker))
    assert db.execute("SELECT count(*) FROM u").get == 2
    with pytest.raises(apsw.SQLError, match="not complete"):
        rows.fetchall()


def test_the_worker_starts_on_first_use_and_ends_with_the_connection(folder, shell):
    assert shell("SELECT 1") == [(1,)]
    assert children_of(shell.process.pid) == []
    shell.attach(folder)
    assert len(children_of(shell.process.pid)) == 1
    shell(".open :memory:")
    assert children_of(shell.process.pid) == []


def test_a_waiting_worker_does_not_outlive_a_killed_host(api, folder, shell):
    shell.attach(folder)
    shell.send("SELECT * FROM silent")
    eventually(lambda: api.calls)
    (worker,) = children_of(shell.process.pid)
    shell.process.kill()
    eventually(lambda: has_ended(worker))
    assert shell.close() == ""


def test_a_fork_has_a_worker_of_its_own_and_keeps_none_alive(folder, library):
    script = f"""
        con.execute({attaching(folder)!r})
        if os.fork() == 0:
            print(con.execute("SELECT max(id) FROM t").fetchall())
            con.close()
            os._exit(0)
        os.wait()
        print(con.execute("SELECT min(id) FROM t").fetchall())
        input()
        if os.fork() == 0:
            os.read(0, 1)
        os._exit(0)
    """
    with in_system_python(library, script) as host:
        assert [host.stdout.readline(), host.stdout.readline()] == ["[(2,)]\n", "[(1,)]\n"]
        (worker,) = children_of(host.pid)
        print(file=host.stdin, flush=True)
        eventually(lambda: has_ended(worker))


def test_a_fork_that_has_closed_the_socket_keeps_the_file_that_took_its_number(folder, library):
    script = f"""
        con.execute({attaching(folder)!r})
        if os.fork() == 0:
            os.closerange(3, 20)
            files = [os.dup(1) for _ in range(3, 20)]
            rows = con.execute("SELECT max(id) FROM t").fetchall()
            print(rows, all(os.path.sameopenfile(1, file) for file in files))
            os._exit(0)
        os.wait()
    """
    assert in_system_python(library, script).communicate()[0] == "[(2,)] True\n"


def test_no_descriptor_leaks_either_way(folder, start_shell, tmp_path):
    with open(tmp_path / "private", "w") as private:
        shell = start_shell(pass_fds=[private.fileno()])
    shell.attach(folder)
    held = descriptors(*children_of(shell.process.pid))
    assert (held[0], held[1]) == ("/dev/null", "/dev/null")
    assert private.name not in held.values()
    shell(f".shell ls -l /proc/self/fd > {tmp_path}/listed")
    assert "socket" not in (tmp_path / "listed").read_text()


def test_a_long_wait_is_announced(api, profile, shell):
    api.route("/t", Answer("", 429, {"Retry-After": 20}))
    shell.attach(profile(t=IDS))
    shell.send("SELECT * FROM t")
    eventually(lambda: "apivtab: waiting 20 s" in shell.errors())
    shell.process.kill()
