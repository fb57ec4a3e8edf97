/* The collation of datetime columns. Texts compare by their canonical spelling, which only the worker works out. */
#include "shim.h"

typedef struct {
    const char *bytes;
    int size;
} Text;

/* `YYYY-MM-DD HH:MM:SS` and `YYYY-MM-DD HH:MM:SS.fff`, as the columns hold them, are their own spelling. */
static bool is_canonical(Text text) {
    static const char shape[] = "0000-00-00 00:00:00.000";
    if (text.size != 19 && (text.size != 23 || !memcmp(text.bytes + 20, "000", 3))) return false;
    for (int i = 0; i < text.size; i++)
        if (shape[i] == '0' ? text.bytes[i] < '0' || text.bytes[i] > '9' : text.bytes[i] != shape[i]) return false;
    return true;
}

/* The worker answers NULL for a text that is its own spelling. */
static void ask(Link *link, Text text, Spelling *found) {
    char *error = NULL;
    Message m = message_new("spell", 1);
    put_bytes(&m, SQLITE_BLOB, text.bytes, (size_t)text.size);
    if (link_call(link, &m, false, &error)) {
        /* A collation cannot report a failure, and the statement must not go on with a wrong answer. */
        sqlite.interruptx(link->db);
        sqlite.free(error);
        return;
    }
    Value key = take(&m);
    found->size = text.size;
    found->key_size = key.type == SQLITE_TEXT && key.size <= SPELLING_BYTES ? key.size : 0;
    if (found->key_size) memcpy(found->key, key.as.bytes, (size_t)key.size);
    message_free(&m);
}

/* The result may point into `found`. A literal is compared with every row, so recent answers are kept. */
static Text spelled(Link *link, Text text, Spelling *found) {
    if (!text.size || is_canonical(text)) return text;
    unsigned hash = 0;
    bool fits = text.size <= SPELLING_BYTES;
    for (int i = 0; fits && i < text.size; i++) hash = hash * 31 + (unsigned char)text.bytes[i];
    Spelling *kept = &link->spellings[hash % SPELLINGS];
    pthread_mutex_lock(&link->lock);
    *found = *kept;
    pthread_mutex_unlock(&link->lock);
    if (found->size != text.size || memcmp(found->text, text.bytes, (size_t)text.size)) {
        found->size = found->key_size = 0;
        ask(link, text, found);
        if (fits && found->size) {
            memcpy(found->text, text.bytes, (size_t)text.size);
            pthread_mutex_lock(&link->lock);
            *kept = *found;
            pthread_mutex_unlock(&link->lock);
        }
    }
    return found->key_size ? (Text){found->key, found->key_size} : text;
}

int compare_instants(void *link, int a_size, const void *a_bytes, int b_size, const void *b_bytes) {
    Spelling first, second;
    Text a = spelled(link, (Text){a_bytes, a_size}, &first), b = spelled(link, (Text){b_bytes, b_size}, &second);
    int order = a.size && b.size ? memcmp(a.bytes, b.bytes, (size_t)(a.size < b.size ? a.size : b.size)) : 0;
    return order ? order : a.size - b.size;
}
