/* The parsers of text: SASL messages, settings, and what S3 and its credential services reply. */
#include "auth/address_range.h"
#include "auth/sasl_messages.h"
#include "auth/subject_rules.h"
#include "bucket/s3/key_formats.h"
#include "bucket/s3/refusal.h"
#include "catalog/settings.h"
#include "fuzz/targets/target.h"
#include "server/first_topics.h"

/* Up to the first NUL, for mem_free. */
static char *text_of(struct bytes input) {
    return mem_format("%.*s", (int)input.size, input.size > 0 ? (const char *)input.data : "");
}

static void run_sasl(struct bytes input) {
    AUTO(arena) arena = {0};
    struct error err;
    (void)!sasl_parse_plain(input, &(struct plain_message){0}, &err);
    (void)!sasl_parse_scram_first(input, &arena, &(struct scram_first){0}, &err);
    (void)!sasl_parse_scram_final(input, &arena, &(struct scram_final){0}, &err);
    (void)!sasl_parse_bearer(input, &arena, &(struct bearer_message){0}, &err);
    (void)!address_range_parse(input, &(struct address_range){0});
}

/* Only clients write these. */
static void write_sasl_seeds(struct seeds *seeds) {
    seeds_add(seeds, BYTES_LITERAL("alice\0alice\0secret"));
    seeds_add(seeds, bytes_of("n,a=al=2Cice,n=al=2Cice,r=nonce,tokenauth=false"));
    seeds_add(seeds, bytes_of("c=biws,r=nonce,p=cHJvb2Y="));
    seeds_add(seeds, bytes_of("n,a=alice,\1auth=Bearer a.b.c\1key=value\1\1"));
    seeds_add(seeds, bytes_of("10.0.0.0/8"));
}

const struct fuzz_target sasl_target = {"sasl", run_sasl, write_sasl_seeds};

static void run_settings(struct bytes input) {
    AUTO(broker_settings) settings;
    broker_settings_init(&settings);
    AUTO_FREE char *text = text_of(input);
    struct error err;
    AUTO_FREE char *principal = NULL;
    if (subject_rules_check(text, &err))
        (void)!principal_of_subject(text, "CN=a,O=b", &principal, &err);
    if (broker_settings_read_text(&settings, "file", text, &err) &&
        broker_settings_finish(&settings, &err)) {
        (void)!first_topics_check(&settings, &err);
    }
}

static void write_settings_seeds(struct seeds *seeds) {
    for (size_t i = 0; i < broker_setting_count(); i++) {
        struct setting setting = broker_setting_at(i);
        AUTO_FREE char *line =
            mem_format("%s = %s\n", setting.name, setting.default_text ?: "\"a\"");
        seeds_add(seeds, bytes_of(line));
    }
    AUTO(writer) topic = {0};
    writer_format(&topic, "listeners=A://[::1]:1,B://:2 # Two\r\n[topic t]\npartitions=2\n");
    for (size_t i = 0; i < topic_key_count; i++) {
        writer_format(&topic, "%s=%s\n", topic_keys[i].setting.name,
                      topic_keys[i].setting.default_text ?: "");
    }
    seeds_add(seeds, writer_result(&topic));
    seeds_add(seeds, bytes_of("RULE:^CN=(.*?),.*$/$1/L,DEFAULT"));
}

const struct fuzz_target settings_target = {"settings", run_settings, write_settings_seeds};

static void explain(struct bytes document, const char *text, int status, struct arena *arena) {
    const struct xml *root = NULL;
    struct error err;
    if (!xml_parse(document, arena, &root, &err)) root = NULL;
    struct http_header headers[] = {{"date", text}, {"x-amz-bucket-region", text}};
    struct s3_refusal refusal = {
        .reply = &(struct http_reply){status, {headers, COUNT_OF(headers)}},
        .error = root,
        .address = &(struct s3_address){"bucket", "", "region"},
        .keys = &(struct s3_keys){"id", "secret", "token"},
        .key_source = "the settings",
    };
    s3_refusal_explain(&refusal, arena, &err);
    for (const struct xml *item = root == NULL ? NULL : root->first_child; item != NULL;
         item = item->next) {
        s3_decode_key(xml_child_text(item, "Key") ?: "", arena);
    }
}

/* It parses, and never connects. */
static void run_s3(struct bytes input) {
    int status = 200 + (int)fuzz_take_tag(&input, 256) * 3 / 2;
    AUTO(arena) arena = {0};
    AUTO_FREE char *text = text_of(input);
    struct s3_lease lease;
    struct error err;
    explain(input, text, status, &arena);
    (void)!s3_lease_from_xml(input, &arena, &lease, &err);
    (void)!s3_lease_from_json(input, &arena, &lease, &err);
    (void)!s3_keys_from_profile(text, "default", &arena, &lease.keys, &err);
    (void)!s3_endpoint_parse(text, &arena, &(struct s3_endpoint){0}, &err);
    CHECK(strcmp(s3_decode_key(s3_encode_value(text, &arena), &arena), text) == 0);
}

static void add_document(struct seeds *seeds, const char *opening, const char *const *pairs,
                         const char *closing) {
    AUTO(writer) out = {0};
    writer_format(&out, "%s", opening);
    for (; *pairs != NULL; pairs += 2) xml_write_element(&out, pairs[0], pairs[1]);
    writer_format(&out, "%s", closing);
    seeds_add_tagged(seeds, 136, writer_result(&out));
}

#define PAIRS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void write_s3_seeds(struct seeds *seeds) {
    add_document(seeds, "<Error>", PAIRS("Code", "RequestTimeTooSkewed", "Message", "a & secret"),
                 "</Error>");
    add_document(seeds, "<Error>", PAIRS("Code", "InvalidRegion", "Region", "other"), "</Error>");
    add_document(seeds, "<ListBucketResult><Contents>", PAIRS("Key", "a%2Fb+c"),
                 "</Contents></ListBucketResult>");
    add_document(
        seeds, "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>",
        PAIRS("AccessKeyId", "a", "SecretAccessKey", "b", "SessionToken", "c", "Expiration",
              "2030-01-02T03:04:05.6Z"),
        "</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>");
    seeds_add_tagged(seeds, 0,
                     bytes_of("{\"AccessKeyId\":\"a\",\"SecretAccessKey\":\"b\",\"Token\":\"c\","
                              "\"Expiration\":\"2030-01-02T03:04:05+01:00\"}"));
    seeds_add_tagged(seeds, 0,
                     bytes_of("[default]\naws_access_key_id=a\naws_secret_access_key=b\n"));
    seeds_add_tagged(seeds, 0, bytes_of("http://[::1]:9000/path/"));
}

const struct fuzz_target s3_target = {"s3", run_s3, write_s3_seeds};
