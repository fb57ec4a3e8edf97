/* Writes and reads the part of MessagePack that SQLite's values need. */
#include "shim.h"

#include <limits.h>

bool message_reserve(Message *m, size_t more) {
    if (!m->failed && more > m->room - m->size) {
        size_t room = m->size + (more > m->size + 256 ? more : m->size + 256);
        unsigned char *bytes = room > m->size ? realloc(m->bytes, room) : NULL;
        m->failed = !bytes;
        if (bytes) m->bytes = bytes, m->room = room;
    }
    return !m->failed;
}

void put_raw(Message *m, const void *bytes, size_t size) {
    if (size && message_reserve(m, size)) {
        memcpy(m->bytes + m->size, bytes, size);
        m->size += size;
    }
}

static void put_tagged(Message *m, unsigned char tag, uint64_t number, int width) {
    unsigned char bytes[9] = {tag};
    for (int i = width; i; i--, number >>= 8) bytes[i] = (unsigned char)number;
    put_raw(m, bytes, (size_t)width + 1);
}

Message message_new(const char *name, int arguments) {
    Message m = {0};
    put_raw(&m, (char[HEADER_BYTES]){0}, HEADER_BYTES);
    put_array(&m, (uint32_t)arguments + 1);
    put_text(&m, name);
    return m;
}

void message_free(Message *m) {
    free(m->bytes);
    *m = (Message){0};
}

/* Returns the array's place, for count_item. */
size_t put_array(Message *m, uint32_t items) {
    size_t place = m->size;
    put_tagged(m, 0xdd, items, 4);
    return place;
}

void count_item(Message *m, size_t array) {
    for (size_t i = 4; !m->failed && i && !++m->bytes[array + i]; i--) {}
}

void put_integer(Message *m, long long number) { put_tagged(m, 0xd3, (uint64_t)number, 8); }

void put_bytes(Message *m, int type, const void *bytes, size_t size) {
    m->failed |= size && !bytes;
    put_tagged(m, type == SQLITE_TEXT ? 0xdb : 0xc6, size, 4);
    put_raw(m, bytes, size);
}

void put_text(Message *m, const char *text) {
    if (text) put_bytes(m, SQLITE_TEXT, text, strlen(text));
    else put_tagged(m, 0xc0, 0, 0);
}

void put_value(Message *m, sqlite3_value *value) {
    int type = sqlite.value_type(value);
    if (type == SQLITE_INTEGER) {
        put_integer(m, sqlite.value_int64(value));
    } else if (type == SQLITE_FLOAT) {
        double real = sqlite.value_double(value);
        uint64_t bits;
        memcpy(&bits, &real, sizeof bits);
        put_tagged(m, 0xcb, bits, 8);
    } else if (type == SQLITE_NULL) {
        put_text(m, NULL);
    } else {
        const void *bytes = type == SQLITE_TEXT ? (const void *)sqlite.value_text(value) : sqlite.value_blob(value);
        put_bytes(m, type, bytes, (size_t)sqlite.value_bytes(value));
    }
}

static uint64_t take_number(Message *m, unsigned width) {
    uint64_t number = 0;
    m->failed |= width > m->size - m->read;
    while (!m->failed && width--) number = number << 8 | m->bytes[m->read++];
    return number;
}

static Value integer(uint64_t number) { return (Value){SQLITE_INTEGER, 0, {.integer = (long long)number}}; }

static Value sized(Message *m, int type, uint64_t size) {
    m->failed |= size > INT_MAX || size > m->size - m->read;
    if (m->failed) return (Value){.type = SQLITE_NULL};
    Value value = {type, (int)size, {.bytes = (const char *)m->bytes + m->read}};
    if (type != ARRAY) m->read += size;
    return value;
}

Value take(Message *m) {
    unsigned tag = (unsigned)take_number(m, 1);
    if (tag < 0x80) return integer(tag);
    if (tag >= 0xe0) return integer((uint64_t)tag - 256);
    if (tag >= 0xa0 && tag <= 0xbf) return sized(m, SQLITE_TEXT, tag - 0xa0);
    if (tag >= 0x90 && tag <= 0x9f) return sized(m, ARRAY, tag - 0x90);
    switch (tag) {
    case 0xc2: case 0xc3:
        return integer(tag - 0xc2);
    case 0xc4: case 0xc5: case 0xc6:
        return sized(m, SQLITE_BLOB, take_number(m, 1u << (tag - 0xc4)));
    case 0xcb: {
        uint64_t bits = take_number(m, 8);
        Value value = {.type = SQLITE_FLOAT};
        memcpy(&value.as.real, &bits, sizeof bits);
        return value;
    }
    case 0xcc: case 0xcd: case 0xce: case 0xcf:
        return integer(take_number(m, 1u << (tag - 0xcc)));
    case 0xd0: case 0xd1: case 0xd2: case 0xd3: {
        unsigned width = 1u << (tag - 0xd0);
        uint64_t sign = (uint64_t)1 << (8 * width - 1);
        return integer((take_number(m, width) ^ sign) - sign);
    }
    case 0xd9: case 0xda: case 0xdb:
        return sized(m, SQLITE_TEXT, take_number(m, 1u << (tag - 0xd9)));
    case 0xdc: case 0xdd:
        return sized(m, ARRAY, take_number(m, 2u << (tag - 0xdc)));
    }
    m->failed |= tag != 0xc0;
    return (Value){.type = SQLITE_NULL};
}

/* After a failure it gives an empty value of that type. */
Value take_a(Message *m, int type) {
    Value value = take(m);
    m->failed |= value.type != type;
    if (m->failed) value = type == SQLITE_TEXT ? (Value){type, 0, {.bytes = ""}} : (Value){.type = type};
    return value;
}
