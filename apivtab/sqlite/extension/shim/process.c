/* Starts and ends the worker, and moves messages over its socket. */
#include "shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifndef MSG_NOSIGNAL
#define MSG_NOSIGNAL 0
#endif
#ifndef SOCK_CLOEXEC
#define SOCK_CLOEXEC 0
#endif
#ifndef POSIX_SPAWN_SETSID
#define POSIX_SPAWN_SETSID POSIX_SPAWN_SETPGROUP
#endif

#define WORKER_SOCKET 3
/* The worker keeps none of the host's files open. */
#define BOOT                                                                                     \
    "import gc, os, sys; gc.disable(); os.closerange(4, 1 << 14); sys.path.append(sys.argv[1]); " \
    "from apivtab.sqlite.extension.worker import main; main()"

static const char anchor = 0;

char *library_folder(void) {
    Dl_info library;
    char *path = dladdr(&anchor, &library) ? realpath(library.dli_fname, NULL) : NULL;
    if (path) *strrchr(path, '/') = 0;
    return path;
}

/* The link that `apivtab extension` left beside a copy of the library; else the library is in
 * PREFIX/lib/python3.N/site-packages/apivtab/sqlite/extension, and this is PREFIX/bin/python3.N. */
static bool find_python(const char *folder, char python[PATH_MAX]) {
    char path[PATH_MAX];
    snprintf(path, PATH_MAX, "%s/python", folder);
    ssize_t size = readlink(path, python, PATH_MAX - 1);
    if (size > 0) return python[size] = 0, true;
    char *steps[6];
    snprintf(path, PATH_MAX, "%s", folder);
    for (int i = 0; i < 6; i++) {
        if (!(steps[i] = strrchr(path, '/'))) return false;
        *steps[i]++ = 0;
    }
    return !strncmp(steps[4], "python3", 7) && snprintf(python, PATH_MAX, "%s/bin/%s", path, steps[4]) < PATH_MAX;
}

/* Away from the standard streams, which a daemon may have closed, and from the host's other children. */
static int moved_up(int descriptor) {
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, WORKER_SOCKET + 1);
    close(descriptor);
    return moved;
}

static int spawn(pid_t *pid, char *const arguments[], int socket) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    int code = posix_spawn_file_actions_init(&files);
    if (code) return code;
    if (!(code = posix_spawnattr_init(&attributes))) {
        /* In a group of its own, the worker does not get the terminal's Ctrl-C. */
        (void)((code = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK)) ||
               (code = posix_spawnattr_setsigmask(&attributes, &none)) ||
               (code = posix_spawn_file_actions_adddup2(&files, socket, WORKER_SOCKET)) ||
               (code = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0)) ||
               (code = posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0)) ||
               (code = posix_spawn(pid, arguments[0], &files, &attributes, arguments, host_environment())));
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&files);
    return code;
}

/* Returns NULL, or why it failed. */
char *process_start(Process *process, const char *folder) {
    char python[PATH_MAX], packages[PATH_MAX], parent[24];
    if (!find_python(folder, python))
        return sqlite.mprintf("apivtab cannot find its Python from %s. Load the path that `apivtab extension` prints, "
                              "not a copy.", folder);
    snprintf(packages, sizeof packages, "%s/packages", folder);
    snprintf(parent, sizeof parent, "%ld", (long)getpid());
    /* -E and -P: no code comes from the host's PYTHONPATH or its current folder. */
    char *arguments[] = {python, "-E", "-P", "-c", BOOT, packages, parent, NULL};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return sqlite.mprintf("apivtab cannot make a socket for its worker: %s.", strerror(errno));
    int ours = moved_up(ends[0]), theirs = moved_up(ends[1]);
    pid_t pid;
    int code = ours < 0 || theirs < 0 ? EMFILE : spawn(&pid, arguments, theirs);
    if (theirs >= 0) close(theirs);
    if (code) {
        if (ours >= 0) close(ours);
        return sqlite.mprintf("apivtab cannot start %s: %s. Load the path that `apivtab extension` prints now.", python,
                              strerror(code));
    }
#ifdef SO_NOSIGPIPE
    setsockopt(ours, SOL_SOCKET, SO_NOSIGPIPE, &(int){1}, sizeof(int));
#endif
    *process = (Process){pid, getpid(), ours};
    return NULL;
}

/* After a fork, the worker stays the parent's. The socket is not closed: a daemon has done that already, and may have
 * a file of its own under that number. */
bool process_is_ours(Process *process) {
    if (process->pid && process->parent != getpid()) process->pid = 0;
    return process->pid;
}

/* Returns the status from waitpid, or 0 if the host reaps its children itself. */
int process_stop(Process *process, int patience_ms) {
    int status = 0;
    if (!process_is_ours(process)) return status;
    shutdown(process->socket, SHUT_RDWR); /* A fork of the host may hold it too. */
    close(process->socket);
    double deadline = seconds_now() + patience_ms / 1000.0;
    pid_t ended;
    while (!(ended = waitpid(process->pid, &status, WNOHANG)) && seconds_now() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
    if (!ended) {
        kill(process->pid, SIGKILL);
        while (waitpid(process->pid, &status, 0) < 0 && errno == EINTR) {}
    }
    process->pid = 0;
    return status;
}

bool process_send(Process *process, Message *m) {
    uint64_t size = m->size - HEADER_BYTES;
    memcpy(m->bytes, &size, HEADER_BYTES);
    for (size_t sent = 0; sent < m->size;) {
        ssize_t count = send(process->socket, m->bytes + sent, m->size - sent, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR) return false;
        if (count > 0) sent += (size_t)count;
    }
    return true;
}

bool process_was_reset(Process *process) {
    char next;
    return recv(process->socket, &next, 1, MSG_PEEK) < 0 && errno == ECONNRESET;
}

static bool receive(Process *process, void *into, size_t size) {
    for (size_t got = 0; got < size;) {
        ssize_t count = recv(process->socket, (char *)into + got, size - got, 0);
        if (count == 0 || (count < 0 && errno != EINTR)) return false;
        if (count > 0) got += (size_t)count;
    }
    return true;
}

bool process_receive(Process *process, Message *m) {
    uint64_t size;
    m->size = m->read = 0;
    if (!receive(process, &size, HEADER_BYTES) || size > SIZE_MAX / 2 || !message_reserve(m, (size_t)size))
        return false;
    m->size = (size_t)size;
    return receive(process, m->bytes, m->size);
}

/* A host such as Python only notes Ctrl-C, and would act on it once the query is over. Other signals are held back
 * for the length of this short wait, so a handler that cuts it short is that of SIGINT. */
Waited process_wait(Process *process, int milliseconds) {
    sigset_t others, before;
    sigfillset(&others);
    sigdelset(&others, SIGINT);
    pthread_sigmask(SIG_BLOCK, &others, &before);
    int ready = poll(&(struct pollfd){.fd = process->socket, .events = POLLIN}, 1, milliseconds);
    Waited waited = ready > 0 ? READY : ready < 0 && errno == EINTR ? CTRL_C : NOT_YET;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return waited;
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#ifdef __APPLE__
#include <crt_externs.h>
char **host_environment(void) { return *_NSGetEnviron(); }
#else
extern char **environ;
char **host_environment(void) { return environ; }
#endif
