/* The part of SQLite's binary interface that the shim uses, so that building it needs no SQLite headers.
 * The numbers and layouts are those of SQLite's sqlite3.h and sqlite3ext.h, which are in the public domain. */
#ifndef APIVTAB_SQLITE_H
#define APIVTAB_SQLITE_H

#ifndef SQLITE_VERSION

typedef struct sqlite3 sqlite3;
typedef struct sqlite3_context sqlite3_context;
typedef struct sqlite3_module sqlite3_module;
typedef struct sqlite3_stmt sqlite3_stmt;
typedef struct sqlite3_value sqlite3_value;

#define SQLITE_OK 0
#define SQLITE_ERROR 1
#define SQLITE_NOMEM 7
#define SQLITE_INTERRUPT 9
#define SQLITE_MISUSE 21
#define SQLITE_ROW 100
#define SQLITE_DONE 101
#define SQLITE_INTEGER 1
#define SQLITE_FLOAT 2
#define SQLITE_TEXT 3
#define SQLITE_BLOB 4
#define SQLITE_NULL 5
#define SQLITE_UTF8 1
#define SQLITE_DIRECTONLY 0x80000
#define SQLITE_VTAB_DIRECTONLY 3
#define SQLITE_TRANSIENT ((void (*)(void *))-1)

typedef struct sqlite3_vtab {
    const sqlite3_module *pModule;
    int nRef;
    char *zErrMsg;
} sqlite3_vtab;

typedef struct sqlite3_vtab_cursor {
    sqlite3_vtab *pVtab;
} sqlite3_vtab_cursor;

typedef struct sqlite3_index_info {
    int nConstraint;
    struct sqlite3_index_constraint {
        int iColumn;
        unsigned char op, usable;
        int iTermOffset;
    } *aConstraint;
    int nOrderBy;
    struct sqlite3_index_orderby {
        int iColumn;
        unsigned char desc;
    } *aOrderBy;
    struct sqlite3_index_constraint_usage {
        int argvIndex;
        unsigned char omit;
    } *aConstraintUsage;
    int idxNum;
    char *idxStr;
    int needToFreeIdxStr;
    int orderByConsumed;
    double estimatedCost;
    long long estimatedRows;
    int idxFlags;
    unsigned long long colUsed;
} sqlite3_index_info;

struct sqlite3_module {
    int iVersion;
    int (*xCreate)(sqlite3 *, void *, int, const char *const *, sqlite3_vtab **, char **);
    int (*xConnect)(sqlite3 *, void *, int, const char *const *, sqlite3_vtab **, char **);
    int (*xBestIndex)(sqlite3_vtab *, sqlite3_index_info *);
    int (*xDisconnect)(sqlite3_vtab *);
    int (*xDestroy)(sqlite3_vtab *);
    int (*xOpen)(sqlite3_vtab *, sqlite3_vtab_cursor **);
    int (*xClose)(sqlite3_vtab_cursor *);
    int (*xFilter)(sqlite3_vtab_cursor *, int, const char *, int, sqlite3_value **);
    int (*xNext)(sqlite3_vtab_cursor *);
    int (*xEof)(sqlite3_vtab_cursor *);
    int (*xColumn)(sqlite3_vtab_cursor *, sqlite3_context *, int);
    void (*unused[8])(void); /* xRowid to xRename, the rest of version 1. */
};

#endif

/* Before it, a table cannot tell IN from =, and SQLite then compares a text column with numbers wrongly. */
#define OLDEST_SQLITE 3038000

/* Each routine's place in the table that SQLite hands to an extension. */
#define SQLITE_ROUTINES(X)                                                                                          \
    X(22, int, column_count, (sqlite3_stmt *))                                                                      \
    X(39, sqlite3_value *, column_value, (sqlite3_stmt *, int))                                                     \
    X(48, int, data_count, (sqlite3_stmt *))                                                                        \
    X(50, int, declare_vtab, (sqlite3 *, const char *))                                                             \
    X(53, const char *, errmsg, (sqlite3 *))                                                                        \
    X(57, int, finalize, (sqlite3_stmt *))                                                                          \
    X(58, void, free, (void *))                                                                                     \
    X(64, void, interruptx, (sqlite3 *))                                                                            \
    X(67, int, libversion_number, (void))                                                                           \
    X(69, char *, mprintf, (const char *, ...))                                                                     \
    X(78, void, result_blob, (sqlite3_context *, const void *, int, void (*)(void *)))                              \
    X(79, void, result_double, (sqlite3_context *, double))                                                         \
    X(80, void, result_error, (sqlite3_context *, const char *, int))                                               \
    X(83, void, result_int64, (sqlite3_context *, long long))                                                       \
    X(85, void, result_text, (sqlite3_context *, const char *, int, void (*)(void *)))                              \
    X(94, int, step, (sqlite3_stmt *))                                                                              \
    X(101, void *, user_data, (sqlite3_context *))                                                                  \
    X(102, const void *, value_blob, (sqlite3_value *))                                                             \
    X(103, int, value_bytes, (sqlite3_value *))                                                                     \
    X(105, double, value_double, (sqlite3_value *))                                                                 \
    X(107, long long, value_int64, (sqlite3_value *))                                                               \
    X(109, const unsigned char *, value_text, (sqlite3_value *))                                                    \
    X(113, int, value_type, (sqlite3_value *))                                                                      \
    X(116, int, prepare_v2, (sqlite3 *, const char *, int, sqlite3_stmt **, const char **))                         \
    X(119, int, create_module_v2, (sqlite3 *, const char *, const sqlite3_module *, void *, void (*)(void *)))      \
    X(126, int, create_collation_v2, (sqlite3 *, const char *, int, void *, int (*)(void *, int, const void *,      \
      int, const void *), void (*)(void *)))                                                                        \
    X(152, sqlite3_stmt *, next_stmt, (sqlite3 *, sqlite3_stmt *))                                                  \
    X(153, const char *, sql, (sqlite3_stmt *))                                                                     \
    X(162, int, create_function_v2, (sqlite3 *, const char *, int, int, void *, void (*)(sqlite3_context *, int,    \
      sqlite3_value **), void (*)(sqlite3_context *, int, sqlite3_value **), void (*)(sqlite3_context *),           \
      void (*)(void *)))                                                                                            \
    X(177, int, vtab_config, (sqlite3 *, int, ...))                                                                 \
    X(184, int, stmt_busy, (sqlite3_stmt *))                                                                        \
    X(215, char *, expanded_sql, (sqlite3_stmt *))                                                                  \
    X(224, const char *, vtab_collation, (sqlite3_index_info *, int))                                               \
    X(257, int, vtab_rhs_value, (sqlite3_index_info *, int, sqlite3_value **))                                      \
    X(258, int, vtab_distinct, (sqlite3_index_info *))                                                              \
    X(259, int, vtab_in, (sqlite3_index_info *, int, int))                                                          \
    X(260, int, vtab_in_first, (sqlite3_value *, sqlite3_value **))                                                 \
    X(261, int, vtab_in_next, (sqlite3_value *, sqlite3_value **))

#define ROUTINE_FIELD(place, result, name, parameters) result(*name) parameters;
extern struct Routines {
    SQLITE_ROUTINES(ROUTINE_FIELD)
} sqlite;

#endif
