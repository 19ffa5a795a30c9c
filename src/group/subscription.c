#include "group/subscription.h"

#include "base/logger.h"
#include "group/pattern.h"

#include <stdlib.h>
#include <xxhash.h>

static void add_topic(struct topic_set *set, const struct topic_facts *topic) {
    *ARRAY_PUSH(set) =
        (struct topic_facts){.id = topic->id, .partition_count = topic->partition_count};
}

static const struct topic_screen *screen_of(const struct step *step) {
    return step->event->call == NULL ? NULL : step->event->call->screen;
}

static uint64_t stamp_of(const struct topic_screen *screen) {
    return screen == NULL ? 0 : screen->stamp;
}

/* A name that is too costly fails it, and counts as no match. `out` has the rest either way. */
static bool match_topics(struct step *step, struct bytes regex, struct topic_set *out,
                         struct error *err) {
    AUTO(pattern) *pattern = NULL;
    if (!pattern_new(regex, &pattern, err)) return false;
    AUTO(arena) arena = {0};
    struct topic_directory *directory = step->shard->directory;
    struct topic_facts_list topics = directory->list(directory, &arena);
    bool is_complete = true;
    ARRAY_EACH(topic, &topics) {
        if (!screen_shows(screen_of(step), topic->name)) continue;
        enum pattern_result result = pattern_match(pattern, topic->name);
        if (result == PATTERN_MATCH) add_topic(out, topic);
        if (result == PATTERN_TOO_COSTLY && is_complete) {
            is_complete = error_set(err, ERR_INVALID, "it takes too many steps on topic %s",
                                    QUOTED(topic->name));
        }
    }
    return is_complete;
}

bool subscription_has_room(const struct group *group, const struct member *member,
                           struct bytes regex) {
    if (group == NULL) return true;
    AUTO(names) regexes = {0};
    *ARRAY_PUSH(&regexes) = regex;
    MAP_EACH(each, group->members) {
        if (each != member && each->regex.size > 0) *ARRAY_PUSH(&regexes) = each->regex;
    }
    names_sort(&regexes);
    return regexes.count <= GROUP_REGEX_COUNT_MAX;
}

bool subscription_check_regex(struct step *step, struct bytes regex, struct error *err) {
    struct topic_set topics = {0};
    bool is_valid = match_topics(step, regex, &topics, err);
    ARRAY_DEINIT(&topics);
    return is_valid;
}

bool subscription_set_names(struct member *member, const struct bytes *names, size_t count) {
    AUTO(names) sorted = {0};
    for (size_t i = 0; i < count; i++) *ARRAY_PUSH(&sorted) = names[i];
    names_sort(&sorted);
    bool is_same = sorted.count == member->topic_names.count;
    for (size_t i = 0; is_same && i < sorted.count; i++) {
        is_same = bytes_equal(sorted.items[i], member->topic_names.items[i]);
    }
    if (is_same) return false;
    names_free(&member->topic_names);
    ARRAY_EACH(name, &sorted) *ARRAY_PUSH(&member->topic_names) = bytes_copy(*name);
    return true;
}

static const struct topic_set *matches_of(struct step *step, struct group *group,
                                          struct bytes regex) {
    struct consumer_group *consumer = &group->consumer;
    uint64_t stamp = stamp_of(screen_of(step));
    /* Without screens, they are all forgotten when the group takes in a change of topics. */
    uint64_t version = step->shard->config->has_screens ? step->event->topics_version : 0;
    ARRAY_EACH(matches, &consumer->matches) {
        bool is_current = matches->stamp == stamp && matches->topics_version == version;
        if (is_current && bytes_equal(matches->regex, regex)) return &matches->topics;
    }
    if (consumer->matches.count > GROUP_REGEX_COUNT_MAX) group_forget_matches(group);
    struct regex_matches *matches = ARRAY_PUSH(&consumer->matches);
    *matches = (struct regex_matches){bytes_copy(regex), .stamp = stamp, .topics_version = version};
    struct error err;
    if (!match_topics(step, regex, &matches->topics, &err)) {
        logger_warn("group %s may miss topics of regex %s: %s", QUOTED(group->id), QUOTED(regex),
                    err.text);
    }
    return &matches->topics;
}

bool subscription_screen(struct step *step, struct group *group, struct member *member) {
    struct screened_matches *screened = &member->screened;
    uint64_t stamp = stamp_of(screen_of(step));
    if (!step->shard->config->has_screens || member->regex.size == 0 ||
        (screened->is_known && screened->stamp == stamp &&
         screened->topics_version == step->event->topics_version)) {
        return false;
    }
    const struct topic_set *matched = matches_of(step, group, member->regex);
    bool is_changed = matched->count != screened->topics.count;
    for (size_t i = 0; i < matched->count && !is_changed; i++) {
        is_changed = !uuid_equal(matched->items[i].id, screened->topics.items[i].id);
    }
    screened->topics.count = 0;
    ARRAY_EACH(topic, matched) add_topic(&screened->topics, topic);
    screened->is_known = true;
    screened->stamp = stamp;
    screened->topics_version = step->event->topics_version;
    return is_changed;
}

void subscription_assume_screened(struct step *step, struct member *member) {
    struct topic_set *topics = &member->screened.topics;
    if (!step->shard->config->has_screens || member->regex.size == 0) return;
    ARRAY_EACH(key, &member->target) {
        if (key != member->target.items && uuid_equal(key->topic_id, key[-1].topic_id)) continue;
        add_topic(topics, &(struct topic_facts){.id = key->topic_id});
    }
}

static int compare_ids(const void *a, const void *b) {
    return memcmp(&((const struct topic_facts *)a)->id, &((const struct topic_facts *)b)->id,
                  sizeof(struct uuid));
}

void subscription_resolve(struct step *step, struct group *group, struct member *member) {
    struct topic_directory *directory = step->shard->directory;
    struct topic_set *topics = &member->topics;
    topics->count = 0;
    ARRAY_EACH(name, &member->topic_names) {
        struct topic_facts topic;
        if (directory->find(directory, *name, &topic)) add_topic(topics, &topic);
    }
    if (member->regex.size > 0 && step->shard->config->has_screens) {
        AUTO(arena) names = {0};
        ARRAY_EACH(matched, &member->screened.topics) {
            struct topic_facts topic;
            if (directory->find_id(directory, matched->id, &names, &topic)) {
                add_topic(topics, &topic);
            }
        }
    } else if (member->regex.size > 0) {
        const struct topic_set *matched = matches_of(step, group, member->regex);
        ARRAY_EACH(topic, matched) add_topic(topics, topic);
    }
    if (topics->count < 2) return;
    qsort(topics->items, topics->count, sizeof *topics->items, compare_ids);
    size_t kept = 1;
    for (size_t i = 1; i < topics->count; i++) {
        if (uuid_equal(topics->items[kept - 1].id, topics->items[i].id)) continue;
        topics->items[kept++] = topics->items[i];
    }
    topics->count = kept;
}

void subscription_resolve_all(struct step *step, struct group *group) {
    group_forget_matches(group);
    group->consumer.topics_version = step->event->topics_version;
    MAP_EACH(member, group->members) subscription_resolve(step, group, member);
}

int64_t subscription_hash(const struct group *group) {
    uint64_t hash = 0;
    MAP_EACH(member, group->members) {
        ARRAY_EACH(topic, &member->topics) {
            hash += XXH3_64bits_withSeed(&topic->id, sizeof topic->id,
                                         (uint64_t)topic->partition_count);
        }
    }
    return (int64_t)hash;
}
