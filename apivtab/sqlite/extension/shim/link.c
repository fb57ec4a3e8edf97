/* One connection's conversation with its worker, which starts on first use and again after its death. */
#include "shim.h"

#include <sys/wait.h>

#define POLL_MS 50
#define DYING_MS 300
#define EXIT_MS 1500
#define INTERRUPT_SECONDS 0.7 /* A worker that takes longer to give up is killed. */

Link *link_new(sqlite3 *db) {
    Link *link = calloc(1, sizeof *link);
    if (link && (link->folder = library_folder()) && !pthread_mutex_init(&link->lock, NULL)) {
        link->db = db;
        return link_retain(link);
    }
    if (link) free(link->folder);
    free(link);
    return NULL;
}

void *link_retain(Link *link) { return link->references++, link; }

void link_release(void *retained) {
    Link *link = retained;
    if (--link->references) return;
    process_stop(&link->worker, EXIT_MS);
    pthread_mutex_destroy(&link->lock);
    message_free(&link->memories);
    free(link->folder);
    free(link);
}

static int lost(Link *link, char **error) {
    int status = process_stop(&link->worker, DYING_MS);
    *error = sqlite.mprintf("apivtab's worker process ended (%s %d), so this statement is not complete. Run it again.",
                            WIFSIGNALED(status) ? "signal" : "exit status",
                            WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    return SQLITE_ERROR;
}

static int start(Link *link, char **error) {
    *error = process_start(&link->worker, link->folder);
    if (!link->worker.pid) return SQLITE_ERROR;
    link->workers_started++;
    Message hello = message_new("hello", 2);
    put_integer(&hello, PROTOCOL);
    put_array(&hello, link->memory_count);
    put_raw(&hello, link->memories.bytes, link->memories.size);
    bool sent = !hello.failed && process_send(&link->worker, &hello);
    message_free(&hello);
    return sent ? SQLITE_OK : lost(link, error);
}

/* Preparing a blank statement reports a pending interrupt, also on versions without sqlite3_is_interrupted. */
static bool is_interrupted(sqlite3 *db) {
    sqlite3_stmt *none;
    return sqlite.prepare_v2(db, " ", -1, &none, NULL) == SQLITE_INTERRUPT;
}

/* Waits for something to read. False if the worker ignores an interrupt; `give_up` is 0 until there is one. */
static bool await(Link *link, bool in_step, double *give_up) {
    for (Waited waited; (waited = process_wait(&link->worker, POLL_MS)) != READY;) {
        if (*give_up > 0) {
            if (seconds_now() > *give_up) return false;
        } else if (waited == CTRL_C || (in_step && is_interrupted(link->db))) {
            Message interrupt = message_new("interrupt", 0);
            if (!interrupt.failed) process_send(&link->worker, &interrupt);
            message_free(&interrupt);
            *give_up = seconds_now() + INTERRUPT_SECONDS;
        }
    }
    return true;
}

/* Whether a worker that was there before has taken the request. Its death resets a socket that holds an unread one. */
static bool is_taken(Link *link, Message *m, bool in_step, double *give_up) {
    if (!process_is_ours(&link->worker) || !process_send(&link->worker, m)) return false;
    return !await(link, in_step, give_up) || *give_up > 0 || !process_was_reset(&link->worker);
}

static int converse(Link *link, Message *m, bool in_step, char **error) {
    if (m->failed) return SQLITE_NOMEM;
    double give_up = 0;
    /* A worker that died while idle is replaced unseen. The new one refuses to go on with a scan of the old. */
    if (!is_taken(link, m, in_step, &give_up)) {
        process_stop(&link->worker, 0);
        if (start(link, error)) return SQLITE_ERROR;
        if (!process_send(&link->worker, m)) return lost(link, error);
    }
    unsigned worker = link->workers_started;
    while (await(link, in_step, &give_up) && process_receive(&link->worker, m)) {
        take_a(m, ARRAY);
        Value name = take_a(m, SQLITE_TEXT);
        if (is_named(name, "result") || is_named(name, "error")) {
            if (give_up > 0) return SQLITE_INTERRUPT;
            if (is_named(name, "result")) return SQLITE_OK;
            Value text = take_a(m, SQLITE_TEXT);
            *error = sqlite.mprintf("%.*s", text.size, text.as.bytes);
            return SQLITE_ERROR;
        }
        pthread_mutex_unlock(&link->lock);
        Message answer = serve(link, name, m);
        pthread_mutex_lock(&link->lock);
        bool sent = !m->failed && !answer.failed && link->worker.pid && worker == link->workers_started &&
                    process_send(&link->worker, &answer);
        message_free(&answer);
        if (!sent) break;
    }
    if (give_up > 0) return process_stop(&link->worker, 0), SQLITE_INTERRUPT;
    return lost(link, error);
}

int link_call(Link *link, Message *m, bool in_step, char **error) {
    char *text = NULL;
    pthread_mutex_lock(&link->lock);
    int code = converse(link, m, in_step, &text);
    pthread_mutex_unlock(&link->lock);
    if (code) {
        message_free(m);
        sqlite.free(*error);
        *error = text;
    }
    return code;
}

/* Sends and frees a message that has no reply. A worker that is gone has no need of it. */
void link_tell(Link *link, Message *m) {
    pthread_mutex_lock(&link->lock);
    if (process_is_ours(&link->worker) && (m->failed || !process_send(&link->worker, m)))
        process_stop(&link->worker, 0);
    pthread_mutex_unlock(&link->lock);
    message_free(m);
}

int link_check(Message *reply, char **error) {
    if (!reply->failed) return SQLITE_OK;
    sqlite.free(*error);
    *error = sqlite.mprintf("apivtab's worker sent a reply that cannot be read. This is a fault in apivtab.");
    return SQLITE_ERROR;
}
