#include "cli/quantity.h"

#include "base/bytes.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SECOND_MS ((int64_t)1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)
#define YEAR_10000_MS ((int64_t)253402300800000)

struct unit {
    const char *names; /* With a space after each. */
    int64_t scale;
};

static const struct unit size_units[] = {
    {" b byte bytes ", 1},     {"kb ", 1000},
    {"mb ", 1000000},          {"gb ", 1000000000},
    {"tb ", 1000000000000},    {"k ki kib ", KIB},
    {"m mi mib ", MIB},        {"g gi gib ", GIB},
    {"t ti tib ", 1024 * GIB}, {0},
};

static const struct unit duration_units[] = {
    {"ms millisecond milliseconds ", 1},
    {"s sec secs second seconds ", SECOND_MS},
    {"m min mins minute minutes ", MINUTE_MS},
    {"h hr hrs hour hours ", HOUR_MS},
    {"d day days ", DAY_MS},
    {"w week weeks ", 7 * DAY_MS},
    {0},
};

bool number_parse(const char *text, int64_t *out, struct error *err) {
    char *end = NULL;
    errno = 0;
    *out = strtoll(text, &end, 10);
    if (end == text || *end != '\0') {
        return error_set(err, ERR_INVALID, "%s is not a whole number", QUOTED(bytes_of(text)));
    }
    return errno == 0 || error_set(err, ERR_INVALID, "%s is too large", QUOTED(bytes_of(text)));
}

static int64_t scale_of(const struct unit *units, const char *name, size_t size) {
    for (; units->names != NULL; units++) {
        for (const char *each = units->names; *each != '\0'; each += strcspn(each, " ") + 1) {
            if (strncasecmp(each, name, size) == 0 && each[size] == ' ') return units->scale;
        }
    }
    return 0;
}

/* Reads a decimal number and its unit, and adds their product to `*sum`. */
static bool take_amount(const char **text, const struct unit *units, int64_t *sum) {
    const char *next = *text + strspn(*text, " ");
    if (!isdigit((uint8_t)*next)) return false;
    __int128 digits = 0;
    int64_t divisor = 1;
    for (bool is_fraction = false;; next++) {
        if (*next == '.' && !is_fraction && isdigit((uint8_t)next[1])) {
            is_fraction = true;
            continue;
        }
        if (!isdigit((uint8_t)*next)) break;
        digits = digits * 10 + (*next - '0');
        if (digits > INT64_MAX || divisor > INT64_MAX / 10) return false;
        if (is_fraction) divisor *= 10;
    }
    next += strspn(next, " ");
    size_t size = 0;
    while (isalpha((uint8_t)next[size])) size++;
    int64_t scale = scale_of(units, next, size);
    __int128 total = *sum + digits * scale / divisor;
    if (scale == 0 || total > INT64_MAX || (scale == 1 && digits % divisor != 0)) return false;
    *sum = (int64_t)total;
    *text = next + size + strspn(next + size, " ");
    return true;
}

bool size_parse(const char *text, int64_t *out, struct error *err) {
    const char *rest = text;
    *out = 0;
    if (take_amount(&rest, size_units, out) && *rest == '\0') return true;
    return error_set(err, ERR_INVALID, "%s is not a size, such as 512, 100MB or 1.5GiB",
                     QUOTED(bytes_of(text)));
}

bool duration_parse(const char *text, int64_t *out_ms, struct error *err) {
    *out_ms = 0;
    if (strcmp(text, "0") == 0) return true;
    /* To many people 1M is a month, and taking it for a minute would discard data. */
    const char *capital = strchr(text, 'M');
    if (capital != NULL && !isalpha((uint8_t)capital[1])) {
        return error_set(err, ERR_INVALID, "%s is unclear: use m for minutes, or 30d for a month",
                         QUOTED(bytes_of(text)));
    }
    for (const char *rest = text; take_amount(&rest, duration_units, out_ms);) {
        if (*rest == '\0') return true;
    }
    return error_set(err, ERR_INVALID, "%s is not a duration, such as 500ms, 30s, 15m, 1h30m or 7d",
                     QUOTED(bytes_of(text)));
}

static bool take_digits(const char **text, int count, int *out) {
    *out = 0;
    for (int i = 0; i < count; i++, ++*text) {
        if (!isdigit((uint8_t) * *text)) return false;
        *out = *out * 10 + (**text - '0');
    }
    return true;
}

static bool take_one_of(const char **text, const char *characters) {
    if (**text == '\0' || strchr(characters, **text) == NULL) return false;
    ++*text;
    return true;
}

struct calendar_time {
    struct tm fields;
    int fraction_ms;
    bool has_zone;
    int zone_minutes; /* Ahead of UTC. */
};

static bool take_clock_time(const char **text, struct calendar_time *out) {
    if (!take_digits(text, 2, &out->fields.tm_hour) || !take_one_of(text, ":") ||
        !take_digits(text, 2, &out->fields.tm_min)) {
        return false;
    }
    if (!take_one_of(text, ":")) return true;
    if (!take_digits(text, 2, &out->fields.tm_sec)) return false;
    if (!take_one_of(text, ".,")) return true;
    if (!isdigit((uint8_t) * *text)) return false;
    for (int scale = 100; isdigit((uint8_t) * *text); scale /= 10, ++*text) {
        out->fraction_ms += scale * (**text - '0');
    }
    return true;
}

static bool read_zone(const char *text, struct calendar_time *out) {
    text += strspn(text, " ");
    out->has_zone = *text != '\0';
    if (!out->has_zone || strcasecmp(text, "Z") == 0 || strcasecmp(text, "UTC") == 0) return true;
    int sign = *text == '-' ? -1 : 1;
    int hours = 0;
    int minutes = 0;
    if (!take_one_of(&text, "+-") || !take_digits(&text, 2, &hours)) return false;
    if ((take_one_of(&text, ":") || *text != '\0') && !take_digits(&text, 2, &minutes)) {
        return false;
    }
    out->zone_minutes = sign * (hours * 60 + minutes);
    return *text == '\0' && hours < 24 && minutes < 60;
}

static bool read_calendar_time(const char *text, struct calendar_time *out) {
    struct tm *fields = &out->fields;
    if (!take_digits(&text, 4, &fields->tm_year) || !take_one_of(&text, "-") ||
        !take_digits(&text, 2, &fields->tm_mon) || !take_one_of(&text, "-") ||
        !take_digits(&text, 2, &fields->tm_mday)) {
        return false;
    }
    fields->tm_year -= 1900;
    fields->tm_mon--;
    if (*text == '\0') return true;
    return take_one_of(&text, "Tt ") && take_clock_time(&text, out) && read_zone(text, out);
}

/* timegm and mktime turn a time that does not exist into another. */
static bool is_same_time(const struct tm *a, const struct tm *b) {
    return a->tm_year == b->tm_year && a->tm_mon == b->tm_mon && a->tm_mday == b->tm_mday &&
           a->tm_hour == b->tm_hour && a->tm_min == b->tm_min && a->tm_sec == b->tm_sec;
}

static bool resolve_local(const char *text, const struct tm *typed, time_t *out,
                          struct error *err) {
    int reading_count = 0;
    for (int is_summer = 0; is_summer <= 1; is_summer++) {
        struct tm fields = *typed;
        fields.tm_isdst = is_summer;
        time_t seconds = mktime(&fields);
        if (!is_same_time(&fields, typed) || (reading_count > 0 && seconds == *out)) continue;
        *out = seconds;
        reading_count++;
    }
    if (reading_count == 1) return true;
    return error_set(err, ERR_INVALID,
                     "the local clock %s %s, as it was changed. Add a zone, such as Z or +01:00",
                     reading_count == 0 ? "skipped" : "twice showed", QUOTED(bytes_of(text)));
}

static bool resolve(const char *text, const struct calendar_time *typed, int64_t *out_ms,
                    struct error *err) {
    struct tm fields = typed->fields;
    time_t seconds = timegm(&fields) - (time_t)typed->zone_minutes * 60;
    if (!is_same_time(&fields, &typed->fields)) {
        return error_set(err, ERR_INVALID, "there is no such time as %s", QUOTED(bytes_of(text)));
    }
    if (!typed->has_zone && !resolve_local(text, &typed->fields, &seconds, err)) return false;
    *out_ms = seconds * SECOND_MS + typed->fraction_ms;
    return true;
}

static bool read_time(const char *text, int64_t wall_ms, int64_t *out_ms, struct error *err) {
    struct calendar_time typed = {0};
    if (read_calendar_time(text, &typed)) return resolve(text, &typed, out_ms, err);
    if (strcasecmp(text, "now") == 0) {
        *out_ms = wall_ms;
        return true;
    }
    if (text[0] == '-') {
        if (!duration_parse(text + 1, out_ms, err)) return false;
        *out_ms = wall_ms - *out_ms;
        return true;
    }
    size_t digit_count = strspn(text, "0123456789");
    if (digit_count == 10 && text[digit_count] == '\0') {
        return error_set(err, ERR_INVALID, "%s looks like seconds. Give milliseconds: %s000", text,
                         text);
    }
    if (digit_count > 0 && text[digit_count] == '\0') return number_parse(text, out_ms, err);
    if (duration_parse(text, out_ms, err)) {
        return error_set(err, ERR_INVALID, "%s is not a time. For that long ago, give -%s", text,
                         text);
    }
    return error_set(err, ERR_INVALID,
                     "%s is not a time, such as 2030-01-31T14:05:00Z, \"2030-01-31 14:05\", "
                     "-15m or epoch milliseconds",
                     QUOTED(bytes_of(text)));
}

bool time_parse(const char *text, int64_t wall_ms, int64_t *out_ms, struct error *err) {
    if (!read_time(text, wall_ms, out_ms, err)) return false;
    if (*out_ms >= 0 && *out_ms < YEAR_10000_MS) return true;
    return error_set(err, ERR_INVALID, "%s is outside the years 1970 to 9999",
                     QUOTED(bytes_of(text)));
}

const char *count_format(int64_t count, struct quantity_text *out) {
    char digits[24];
    int size = snprintf(digits, sizeof digits, "%" PRId64, count);
    char *next = out->text;
    for (int i = 0; i < size; i++) {
        if (i > (count < 0) && (size - i) % 3 == 0) *next++ = ',';
        *next++ = digits[i];
    }
    *next = '\0';
    return out->text;
}

const char *size_format(int64_t size, struct quantity_text *out) {
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)size;
    size_t unit = 0;
    for (; amount >= 1023.5 && unit + 1 < COUNT_OF(names); unit++) amount /= 1024;
    bool is_whole = amount >= 99.95 || size % ((int64_t)1 << (10 * unit)) == 0;
    snprintf(out->text, sizeof out->text, "%.*f %s", is_whole ? 0 : 1, amount, names[unit]);
    return out->text;
}

/* The two largest units, which is exact for what people type. */
const char *duration_format(int64_t duration_ms, struct quantity_text *out) {
    static const struct unit units[] = {
        {"d", DAY_MS}, {"h", HOUR_MS}, {"m", MINUTE_MS}, {"s", SECOND_MS}};
    if (duration_ms < SECOND_MS) {
        snprintf(out->text, sizeof out->text, "%" PRId64 "ms", duration_ms);
    } else if (duration_ms < MINUTE_MS) {
        snprintf(out->text, sizeof out->text, "%.3gs",
                 (double)(duration_ms - duration_ms % 100) / 1000);
    } else {
        const struct unit *unit = units;
        while (duration_ms < unit->scale) unit++;
        int64_t rest = duration_ms % unit->scale / unit[1].scale;
        snprintf(out->text, sizeof out->text,
                 rest == 0 ? "%" PRId64 "%s" : "%" PRId64 "%s%" PRId64 "%s",
                 duration_ms / unit->scale, unit->names, rest, unit[1].names);
    }
    return out->text;
}

const char *time_format(int64_t wall_ms, struct quantity_text *out) {
    time_t seconds = wall_ms / SECOND_MS;
    struct tm fields;
    if (wall_ms < 0 || wall_ms >= YEAR_10000_MS || gmtime_r(&seconds, &fields) == NULL) {
        snprintf(out->text, sizeof out->text, "%" PRId64, wall_ms);
    } else {
        strftime(out->text, sizeof out->text, "%Y-%m-%dT%H:%M:%SZ", &fields);
    }
    return out->text;
}
