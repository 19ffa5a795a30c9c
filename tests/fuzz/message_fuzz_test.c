#include "support/test.h"
#include "wire/apis.h"
#include "wire/messages.h"

enum { PADDED_BYTES_MAX = 600 };

/* Small numbers are the counts and lengths that lead deeper into a message. */
static void mutate(struct prng *prng, struct writer *input) {
    size_t padding = input->size < PADDED_BYTES_MAX ? 1 + prng_index(prng, 80) : 0;
    memset(writer_extend(input, padding), prng_chance(prng, 50), padding);
    for (int64_t left = prng_between(prng, 1, 3); left > 0; left--) {
        size_t byte = prng_index(prng, prng_chance(prng, 70) ? 4 : 256);
        input->data[prng_index(prng, input->size)] = (uint8_t)byte;
    }
    if (prng_chance(prng, 10)) input->size = prng_index(prng, input->size);
}

/* Decodes from memory of the exact size, so that the sanitizer sees any overrun. */
static bool transcode(const struct message_type *type, int version, struct bytes input,
                      struct writer *out) {
    AUTO_FREE uint8_t *exact = mem_alloc_raw(input.size);
    mem_copy(exact, input.data, input.size);
    AUTO_FREE void *message = mem_alloc_raw(type->size);
    AUTO(arena) arena = {0};
    struct reader in = reader_of(bytes_at(exact, input.size));
    struct error err = {0};
    bool is_valid = message_decode(type, version, &in, &arena, message, &err);
    require(arena.held_bytes <= 4 * (MESSAGE_ARENA_BYTES_BASE + MESSAGE_ARENA_RATIO * input.size));
    if (!is_valid) {
        require(err.code == ERR_INVALID || err.code == ERR_LIMIT);
        return false;
    }
    writer_clear(out);
    message_encode(type, version, message, out);
    writer_result(out); /* Copies in what was borrowed from `exact`. */
    return true;
}

/* Each input that decodes becomes the parent of the next, so messages grow more varied. */
static void fuzz_version(struct prng *prng, const struct message_type *type, int version) {
    AUTO(writer) parent = {0};
    AUTO(writer) input = {0};
    AUTO(writer) again = {0};
    AUTO_FREE void *defaults = mem_alloc_raw(type->size);
    type->init(defaults);
    message_encode(type, version, defaults, &parent);
    for (int round = test_size(300, 20000); round > 0; round--) {
        writer_clear(&input);
        writer_bytes(&input, writer_result(&parent));
        mutate(prng, &input);
        if (!transcode(type, version, writer_result(&input), &parent)) continue;
        if (!transcode(type, version, writer_result(&parent), &again) ||
            !bytes_equal(writer_result(&parent), writer_result(&again))) {
            test_fail("%s v%d changes when it is decoded again", type->name, version);
        }
    }
}

static void fuzz_type(struct prng *prng, const struct message_type *type) {
    for (int version = type->version_min; version <= type->version_max; version++) {
        fuzz_version(prng, type, version);
    }
}

static void any_request_or_response_is_refused_or_survives_a_round_trip(void **state) {
    struct prng prng = {test_seed()};
    for (int key = 0; key < API_KEY_END; key++) {
        const struct api_type *api = api_type_find(key);
        if (api == NULL) continue;
        fuzz_type(&prng, api->request);
        fuzz_type(&prng, api->response);
    }
}

static void any_header_or_stored_record_is_refused_or_survives_a_round_trip(void **state) {
    struct prng prng = {test_seed()};
    const struct message_type *types[] = {
        &request_header_type,
        &response_header_type,
        &consumer_protocol_subscription_type,
        &consumer_protocol_assignment_type,
        &offset_commit_key_type,
        &offset_commit_value_type,
        &group_metadata_key_type,
        &group_metadata_value_type,
        &consumer_member_key_type,
        &consumer_epoch_value_type,
        &consumer_member_value_type,
        &consumer_target_epoch_value_type,
        &consumer_target_value_type,
        &consumer_current_value_type,
        &transaction_log_key_type,
        &transaction_log_value_type,
    };
    for (size_t i = 0; i < COUNT_OF(types); i++) fuzz_type(&prng, types[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_request_or_response_is_refused_or_survives_a_round_trip),
        cmocka_unit_test(any_header_or_stored_record_is_refused_or_survives_a_round_trip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
