#include "cli/input_file.h"

#include "cli/quantity.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 256 * KIB, WAIT_MS = 100 };

bool input_file_open(const char *path, size_t piece_bytes_max, struct input_file *out,
                     struct error *err) {
    bool is_standard = strcmp(path, "-") == 0;
    int descriptor = is_standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0) {
        return error_set(err, ERR_INVALID, "cannot read %s: %s", path, strerror(errno));
    }
    *out = (struct input_file){is_standard ? "standard input" : path, descriptor, piece_bytes_max,
                               .size = S_ISREG(status.st_mode) ? status.st_size : -1};
    return true;
}

void input_file_cleanup(struct input_file *input) {
    if (input->name != NULL && input->descriptor != STDIN_FILENO) close(input->descriptor);
    writer_deinit(&input->buffer);
}

static bool read_more(struct input_file *input, struct error *err) {
    struct writer *buffer = &input->buffer;
    if (input->start_pos > 0) {
        buffer->size -= input->start_pos;
        memmove(buffer->data, buffer->data + input->start_pos, buffer->size);
        input->searched_pos -= TAKE(input->start_pos);
    }
    if (buffer->size > input->piece_bytes_max) {
        return error_set(err, ERR_LIMIT, "%s has a record of more than %s", input->name,
                         SIZE_TEXT((int64_t)input->piece_bytes_max));
    }
    writer_reserve(buffer, READ_BYTES);
    if (poll(&(struct pollfd){input->descriptor, POLLIN}, 1, WAIT_MS) <= 0) return true;
    ssize_t size = read(input->descriptor, buffer->data + buffer->size, READ_BYTES);
    if (size < 0) {
        return errno == EINTR || errno == EAGAIN ||
               error_set(err, ERR_INVALID, "cannot read %s: %s", input->name, strerror(errno));
    }
    buffer->size += (size_t)size;
    input->is_read = size == 0;
    return true;
}

static bool starts_with(struct bytes line, struct bytes start) {
    return line.size >= start.size && memcmp(line.data, start.data, start.size) == 0;
}

static bool take_up_to(struct input_file *input, size_t end_pos, struct bytes *out,
                       struct error *err) {
    struct bytes line = bytes_at(input->buffer.data + input->start_pos, end_pos - input->start_pos);
    input->taken_bytes += (int64_t)line.size + 1;
    input->start_pos = input->searched_pos = MIN(end_pos + 1, input->buffer.size);
    if (line.size > 0 && line.data[line.size - 1] == '\r') line.size--;
    if (++input->line_number == 1) {
        if (starts_with(line, BYTES_LITERAL("\xff\xfe")) ||
            starts_with(line, BYTES_LITERAL("\xfe\xff"))) {
            return error_set(err, ERR_INVALID,
                             "%s is UTF-16. Save it as UTF-8, or convert it with `iconv -f utf-16`",
                             input->name);
        }
        if (starts_with(line, BYTES_LITERAL("\xef\xbb\xbf"))) line = bytes_from(line, 3);
    }
    *out = line;
    return true;
}

bool input_file_take_line(struct input_file *input, struct bytes *out, struct error *err) {
    *out = (struct bytes){0};
    const struct writer *buffer = &input->buffer;
    size_t unsearched = buffer->size - input->searched_pos;
    const uint8_t *end =
        unsearched == 0 ? NULL : memchr(buffer->data + input->searched_pos, '\n', unsearched);
    if (end != NULL) return take_up_to(input, (size_t)(end - buffer->data), out, err);
    input->searched_pos = buffer->size;
    if (!input->is_read) return read_more(input, err);
    input->has_ended = true;
    return input->start_pos == buffer->size || take_up_to(input, buffer->size, out, err);
}

bool input_file_take_whole(struct input_file *input, struct bytes *out, struct error *err) {
    *out = (struct bytes){0};
    if (!input->is_read) return read_more(input, err);
    input->has_ended = true;
    input->taken_bytes = (int64_t)input->buffer.size;
    *out = bytes_at(input->buffer.data, input->buffer.size);
    return true;
}
