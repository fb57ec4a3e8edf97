/* The entry point, and apivtab_attach. */
#include "shim.h"

#include <limits.h>

#define IN_EVERY_VERSION 100 /* This many routines. */

typedef void (*Routine)(void);

struct Routines sqlite;

static void attach(sqlite3_context *context, int argc, sqlite3_value **argv) {
    char *error = NULL;
    Message m = message_new("attach", argc);
    for (int i = 0; i < argc; i++) put_value(&m, argv[i]);
    if (link_call(sqlite.user_data(context), &m, true, &error))
        sqlite.result_error(context, error ? error : "apivtab_attach was interrupted, or ran out of memory.", -1);
    else
        give_result(context, take(&m));
    message_free(&m);
    sqlite.free(error);
}

/* An older SQLite's table is shorter. */
#define READ_ROUTINE(place, result, name, parameters) \
    if (place < count) found.name = (result(*) parameters)table[place];

static struct Routines read_routines(const Routine *table, int count) {
    struct Routines found = {0};
    SQLITE_ROUTINES(READ_ROUTINE)
    return found;
}

/* False if another SQLite's routines are in use already. */
static bool adopt(const Routine *table) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static const Routine *adopted;
    pthread_mutex_lock(&lock);
    if (!adopted) sqlite = read_routines(adopted = table, INT_MAX);
    pthread_mutex_unlock(&lock);
    return adopted == table;
}

static bool is_loaded(sqlite3 *db) {
    sqlite3_stmt *statement = NULL;
    int code = sqlite.prepare_v2(db, "SELECT apivtab_attach()", -1, &statement, NULL);
    sqlite.finalize(statement);
    return code == SQLITE_OK;
}

/* SQLite derives this name from the file's. */
__attribute__((visibility("default"))) int sqlite3_apivtab_init(sqlite3 *db, char **error, const Routine *table);

int sqlite3_apivtab_init(sqlite3 *db, char **error, const Routine *table) {
    struct Routines host = read_routines(table, IN_EVERY_VERSION);
    int version = host.libversion_number();
    if (version < OLDEST_SQLITE) {
        *error = host.mprintf("apivtab needs SQLite 3.38 or later, and this client has 3.%d. Use a newer client, or "
                              "`apivtab shell`.", version / 1000 % 1000);
        return SQLITE_ERROR;
    }
    if (!adopt(table)) {
        *error = host.mprintf("apivtab is already loaded into another copy of SQLite in this process.");
        return SQLITE_ERROR;
    }
    if (is_loaded(db)) return SQLITE_OK;
    Link *link = link_new(db);
    if (!link) return SQLITE_NOMEM;
    /* Only the collation's destructor is not called when registering fails. */
    int code = sqlite.create_collation_v2(db, "INSTANT", SQLITE_UTF8, link, compare_instants, link_release);
    if (code) link_release(link);
    if (!code) code = sqlite.create_module_v2(db, "apivtab", &table_module, link_retain(link), link_release);
    if (!code) code = sqlite.create_module_v2(db, "apivtab_attached", &table_module, link_retain(link), link_release);
    if (!code)
        code = sqlite.create_function_v2(db, "apivtab_attach", -1, SQLITE_UTF8 | SQLITE_DIRECTONLY, link_retain(link),
                                         attach, NULL, NULL, link_release);
    if (code) *error = sqlite.mprintf("%s", sqlite.errmsg(db));
    return code;
}
