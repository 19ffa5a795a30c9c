/* The layout is that of sqlite.org/fileformat.html, at the page size that os/database.c sets. */
#include "repair/database_pages.h"

#include "base/reader.h"

enum {
    PAGE_BYTES = 4096,
    FIRST_FREE_PAGE_POS = 32,
    TABLE_LEAF = 13,
    LOCAL_BYTES_MAX = PAGE_BYTES - 35,
    LOCAL_BYTES_MIN = (PAGE_BYTES - 12) * 32 / 255 - 23,
    OVERFLOW_BYTES = PAGE_BYTES - 4,
    WAL_HEADER_BYTES = 32,
    WAL_SALT_POS = 16,
    WAL_FRAME_HEADER_BYTES = 24,
    WAL_FRAME_BYTES = WAL_FRAME_HEADER_BYTES + PAGE_BYTES,
    SALT_BYTES = 8,
};

static const char FILE_MAGIC[] = "SQLite format 3";

struct wal_frame {
    uint32_t page_number;
    uint32_t page_count; /* Of the database, if this frame ends a commit, and else 0. */
    struct bytes summed_head, salt, page;
    uint64_t checksum;
};

static size_t count_frames(struct bytes wal) {
    return (wal.size - MIN(wal.size, WAL_HEADER_BYTES)) / WAL_FRAME_BYTES;
}

static struct wal_frame frame_at(struct bytes wal, size_t index) {
    struct reader in = reader_of(bytes_from(wal, WAL_HEADER_BYTES + index * WAL_FRAME_BYTES));
    struct wal_frame frame = {.summed_head = bytes_at(in.data, 8)};
    frame.page_number = reader_u32(&in);
    frame.page_count = reader_u32(&in);
    frame.salt = reader_bytes(&in, SALT_BYTES);
    frame.checksum = reader_u64(&in);
    frame.page = reader_bytes(&in, PAGE_BYTES);
    return frame;
}

/* The magic's last bit gives the order of the bytes in a word. */
static uint64_t extend_checksum(uint64_t checksum, struct bytes bytes, struct bytes wal) {
    uint32_t sums[2] = {(uint32_t)(checksum >> 32), (uint32_t)checksum};
    struct reader in = reader_of(bytes);
    for (size_t i = 0; reader_left(&in) > 0; i ^= 1) {
        uint32_t word = reader_u32(&in);
        sums[i] += (wal.data[3] & 1 ? word : __builtin_bswap32(word)) + sums[i ^ 1];
    }
    return (uint64_t)sums[0] << 32 | sums[1];
}

static bool is_header_intact(struct bytes wal, uint64_t *checksum) {
    struct reader in = reader_of(bytes_from(wal, WAL_HEADER_BYTES - 8));
    *checksum = extend_checksum(0, bytes_slice(wal, 0, WAL_HEADER_BYTES - 8), wal);
    return *checksum != 0 && *checksum == reader_u64(&in);
}

/* Marks the frames of the log's present filling. Those of earlier ones may follow them. */
static struct bytes current_salt(struct bytes wal) {
    uint64_t checksum = 0;
    return is_header_intact(wal, &checksum) ? bytes_slice(wal, WAL_SALT_POS, SALT_BYTES)
                                            : frame_at(wal, 0).salt;
}

bool database_wal_is_damaged(struct bytes wal, uint64_t *pos) {
    size_t count = count_frames(wal);
    if (count == 0) return false;
    struct bytes salt = current_salt(wal);
    uint64_t checksum = 0;
    size_t index = 0;
    bool has_header = is_header_intact(wal, &checksum);
    for (; has_header && index < count; index++) {
        struct wal_frame frame = frame_at(wal, index);
        checksum = extend_checksum(checksum, frame.summed_head, wal);
        checksum = extend_checksum(checksum, frame.page, wal);
        if (checksum != frame.checksum || !bytes_equal(frame.salt, salt)) break;
    }
    *pos = has_header ? WAL_HEADER_BYTES + index * WAL_FRAME_BYTES : 0;
    size_t commit_count = 0;
    for (; index < count; index++) {
        struct wal_frame frame = frame_at(wal, index);
        commit_count += frame.page_count > 0 && bytes_equal(frame.salt, salt);
    }
    return commit_count > 1;
}

struct pages {
    const uint8_t **items; /* By number, from 1. NULL for one that is missing or free. */
    size_t count;
};

static struct bytes page_at(const struct pages *pages, uint32_t number) {
    bool exists = number < pages->count && pages->items[number] != NULL;
    return exists ? bytes_at(pages->items[number], PAGE_BYTES) : (struct bytes){0};
}

static void lay_wal_over(struct pages *pages, struct bytes wal) {
    size_t count = count_frames(wal);
    if (count == 0) return;
    struct bytes salt = current_salt(wal);
    for (; count > 0; count--) {
        struct wal_frame last = frame_at(wal, count - 1);
        if (last.page_count > 0 && bytes_equal(last.salt, salt)) break;
    }
    for (size_t i = 0; i < count; i++) {
        struct wal_frame frame = frame_at(wal, i);
        if (!bytes_equal(frame.salt, salt) || frame.page_number == 0) continue;
        if (frame.page_number < pages->count) pages->items[frame.page_number] = frame.page.data;
    }
}

/* A free page keeps the rows that it had, and they may since have been changed or deleted. */
static void forget_free_pages(struct pages *pages) {
    struct reader in = reader_of(page_at(pages, 1));
    if (!bytes_equal(reader_bytes(&in, sizeof FILE_MAGIC),
                     bytes_at(FILE_MAGIC, sizeof FILE_MAGIC))) {
        return;
    }
    reader_bytes(&in, FIRST_FREE_PAGE_POS - in.pos);
    uint32_t trunk = reader_u32(&in);
    uint32_t left = reader_u32(&in);
    while (left > 0 && !bytes_is_null(page_at(pages, trunk))) {
        in = reader_of(page_at(pages, trunk));
        uint32_t next = reader_u32(&in);
        size_t leaf_count = reader_count(&in, sizeof(uint32_t));
        if (!reader_ok(&in) || leaf_count >= left) return;
        pages->items[trunk] = NULL;
        for (size_t i = 0; i < leaf_count; i++) {
            uint32_t leaf = reader_u32(&in);
            if (leaf < pages->count) pages->items[leaf] = NULL;
        }
        left -= (uint32_t)leaf_count + 1;
        trunk = next;
    }
}

static uint64_t read_varint(struct reader *in) {
    uint64_t value = 0;
    for (int i = 0; i < 8; i++) {
        uint8_t byte = reader_u8(in);
        value = value << 7 | (byte & 0x7f);
        if (byte < 0x80) return value;
    }
    return value << 8 | reader_u8(in);
}

/* Null if it cannot be read. An overflow page serves once, which bounds the work. */
static struct bytes read_payload(struct pages *pages, struct reader *cell, struct arena *arena) {
    uint64_t size = read_varint(cell);
    read_varint(cell); /* The row's id. */
    if (size <= LOCAL_BYTES_MAX) return reader_bytes(cell, size);
    size_t done = LOCAL_BYTES_MIN + (size - LOCAL_BYTES_MIN) % OVERFLOW_BYTES;
    if (done > LOCAL_BYTES_MAX) done = LOCAL_BYTES_MIN;
    ARRAY(struct bytes) pieces = {0};
    *ARRAY_PUSH(&pieces) = reader_bytes(cell, done);
    for (uint32_t next = reader_u32(cell); done < size; done += OVERFLOW_BYTES) {
        struct reader page = reader_of(page_at(pages, next));
        if (page.size == 0 || page.data[0] != 0) break; /* Then it is a page of a tree. */
        pages->items[next] = NULL;
        next = reader_u32(&page);
        *ARRAY_PUSH(&pieces) = reader_bytes(&page, MIN(size - done, OVERFLOW_BYTES));
    }
    uint8_t *whole = done >= size && reader_ok(cell) ? arena_alloc_raw(arena, size) : NULL;
    for (size_t i = 0, pos = 0; whole != NULL && i < pieces.count; pos += pieces.items[i++].size) {
        mem_copy(whole + pos, pieces.items[i].data, pieces.items[i].size);
    }
    ARRAY_DEINIT(&pieces);
    return bytes_at(whole, whole == NULL ? 0 : size);
}

static bool decode_row(struct bytes payload, struct page_row *out) {
    static const uint8_t number_bytes[12] = {0, 1, 2, 3, 4, 6, 8, 8};
    struct reader types = reader_of(payload);
    struct reader values = reader_of(payload);
    size_t header_bytes = reader_bytes(&values, read_varint(&types)).size;
    for (; types.pos < header_bytes; out->column_count++) {
        if (out->column_count == PAGE_ROW_COLUMN_COUNT_MAX) return false;
        uint64_t type = read_varint(&types);
        if (type >= COUNT_OF(number_bytes)) {
            out->columns[out->column_count].bytes = reader_bytes(&values, (type - 12) / 2);
            continue;
        }
        uint64_t number = type == 9; /* None of ours is negative. */
        for (size_t i = 0; i < number_bytes[type]; i++) number = number << 8 | reader_u8(&values);
        out->columns[out->column_count].number = (int64_t)number;
    }
    return reader_ok(&types) && reader_ok(&values) && out->column_count > 0;
}

static void read_leaf(struct pages *pages, struct bytes page, struct page_rows *out) {
    struct reader in = reader_of(page);
    if (reader_u8(&in) != TABLE_LEAF) return;
    reader_u16(&in);
    uint16_t cell_count = reader_u16(&in);
    reader_bytes(&in, 3);
    for (; cell_count > 0 && reader_ok(&in); cell_count--) {
        uint16_t pos = reader_u16(&in);
        if (pos < in.pos || pos >= PAGE_BYTES) continue;
        struct reader cell = reader_of(bytes_from(page, pos));
        struct page_row row = {0};
        if (decode_row(read_payload(pages, &cell, &out->arena), &row)) *ARRAY_PUSH(out) = row;
    }
}

struct page_rows database_pages_read(struct bytes database, struct bytes wal) {
    struct page_rows rows = {0};
    size_t file_page_count = database.size / PAGE_BYTES;
    struct pages pages = {.count = 1 + file_page_count + count_frames(wal)};
    pages.items = ARENA_ARRAY(&rows.arena, const uint8_t *, pages.count);
    for (size_t i = 0; i < file_page_count; i++) {
        pages.items[i + 1] = database.data + i * PAGE_BYTES;
    }
    lay_wal_over(&pages, wal);
    forget_free_pages(&pages);
    /* The first page holds only the schema. */
    for (uint32_t i = 2; i < pages.count; i++) read_leaf(&pages, page_at(&pages, i), &rows);
    return rows;
}

void page_rows_cleanup(struct page_rows *rows) {
    ARRAY_DEINIT(rows);
    arena_deinit(&rows->arena);
}
