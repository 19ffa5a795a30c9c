/* What the S3 bucket parses and writes without a network. tests/tiering has the rest. */
#include "bucket/s3/key_source.h"
#include "bucket/s3/refusal.h"
#include "support/test.h"

static struct arena arena;

static int free_arena(void **state) {
    arena_deinit(&arena);
    return 0;
}

/* `extra` ends with a header that has no name. */
static void assert_signs(const char *method, const char *path, const char *query, const char *body,
                         const struct http_header *extra, const char *expected) {
    assert_ok(digest_load(&err));
    struct s3_keys keys = {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
    struct http_headers headers = {0};
    *ARRAY_PUSH(&headers) = (struct http_header){"host", "examplebucket.s3.amazonaws.com"};
    for (; extra->name != NULL; extra++) *ARRAY_PUSH(&headers) = *extra;
    struct sigv4_request request = {method,      s3_encode_path(path, &arena),  query,
                                    "us-east-1", digest_sha256(bytes_of(body)), 1369353600000};
    sigv4_sign(&request, &keys, &arena, &headers);
    assert_string_equal(headers.items[headers.count - 1].value,
                        arena_format(&arena,
                                     "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/"
                                     "us-east-1/s3/aws4_request, SignedHeaders=%s",
                                     expected));
    ARRAY_DEINIT(&headers);
}

static void signatures_match_the_examples_of_the_s3_reference(void **state) {
    assert_signs("GET", "/test.txt", "", "", (struct http_header[]){{"range", "bytes=0-9"}, {0}},
                 "host;range;x-amz-content-sha256;x-amz-date, Signature="
                 "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
    assert_signs("PUT", "/test$file.text", "", "Welcome to Amazon S3.",
                 (struct http_header[]){{"x-amz-storage-class", "REDUCED_REDUNDANCY"},
                                        {"date", "Fri, 24 May 2013 00:00:00 GMT"},
                                        {0}},
                 "date;host;x-amz-content-sha256;x-amz-date;x-amz-storage-class, Signature="
                 "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd");
    assert_signs("GET", "/", "lifecycle=", "", &(struct http_header){0},
                 "host;x-amz-content-sha256;x-amz-date, Signature="
                 "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543");
    assert_signs("GET", "/", "max-keys=2&prefix=J", "", &(struct http_header){0},
                 "host;x-amz-content-sha256;x-amz-date, Signature="
                 "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

static void assert_address(const char *url, struct s3_options options, const char *expected) {
    struct s3_address address;
    assert_ok(s3_address_parse(url, &options, &arena, &address, &err));
    assert_string_equal(arena_format(&arena, "%s://%s%s [%s] %s", address.root.scheme,
                                     address.root.host, address.root.path, address.prefix,
                                     address.region),
                        expected);
}

static void addresses_follow_the_settings_and_then_the_variables(void **state) {
    assert_address("s3://logs", (struct s3_options){0},
                   "https://logs.s3.us-east-1.amazonaws.com [] us-east-1");
    assert_address("s3://my.logs/a/b//", (struct s3_options){.region = "cn-north-1"},
                   "https://s3.cn-north-1.amazonaws.com.cn/my.logs [a/b/] cn-north-1");
    assert_address("s3://logs/", (struct s3_options){.addressing = S3_ADDRESSING_PATH},
                   "https://s3.us-east-1.amazonaws.com/logs [] us-east-1");
    assert_address("s3://logs/p", (struct s3_options){"HTTP://[::1]:9000/"},
                   "http://[::1]:9000/logs [p/] us-east-1");
    assert_address("s3://logs",
                   (struct s3_options){"https://a.test:443/s3", "", S3_ADDRESSING_VIRTUAL},
                   "https://logs.a.test/s3 [] us-east-1");
    char *variables[] = {"AWS_REGION=", "AWS_DEFAULT_REGION=west", "AWS_ENDPOINT_URL=http://all",
                         "AWS_ENDPOINT_URL_S3=http://own", NULL};
    assert_address("s3://logs", (struct s3_options){.environment = variables},
                   "http://own/logs [] west");
    assert_address("s3://logs", (struct s3_options){"http://set", "east", .environment = variables},
                   "http://set/logs [] east");
}

static void bad_addresses_are_refused_without_their_passwords(void **state) {
    static const struct {
        const char *url;
        struct s3_options options;
        const char *message;
    } cases[] = {
        {"s3://", {0}, "not a bucket's name"},
        {"s3://my logs", {0}, "not a bucket's name"},
        {"s3://key:hunter2@logs/a", {0}, "bucket.secret.access.key"},
        {"s3://key:hunt/hunter2@logs", {0}, "bucket.secret.access.key"},
        {"s3://logs/a?secret=hunter2", {0}, "s3://BUCKET/PREFIX"},
        {"s3://logs/a/../b", {0}, "the prefix"},
        {"s3://logs//a", {0}, "the prefix"},
        {"s3://logs/a\nb", {0}, "the prefix"},
        {"s3://logs", {"minio:9000"}, "https:// or http://"},
        {"s3://logs", {"ftp://key:hunter2@minio"}, "no user, password"},
        {"s3://logs", {"http://minio:99999"}, "HOST:PORT"},
        {"s3://logs", {"http://[::1"}, "HOST:PORT"},
        {"s3://logs", {"http://"}, "HOST:PORT"},
        {"s3://logs", {.region = "a.test/"}, "bucket.region"},
        {"s3://logs", {"http://127.0.0.1:1", "", S3_ADDRESSING_VIRTUAL}, "IP address"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct s3_address address;
        struct error err;
        require(!s3_address_parse(cases[i].url, &cases[i].options, &arena, &address, &err));
        if (!strstr(err.text, cases[i].message) || strstr(err.text, "hunter2")) {
            test_fail("case %zu: %s", i, err.text);
        }
    }
}

static void text_survives_urls_and_xml(void **state) {
    const char *text = "a b+c/é<&>%\r~";
    assert_string_equal(s3_encode_value(text, &arena), "a%20b%2Bc%2F%C3%A9%3C%26%3E%25%0D~");
    assert_string_equal(s3_decode_key(s3_encode_path(text, &arena), &arena), text);
    assert_string_equal(s3_decode_key("a+b%2", &arena), "a b%2");

    AUTO(writer) document = {0};
    writer_format(&document, " \n<?xml version=\"1.0\"?><s:A xmlns:s=\"x\"> <B/>\n");
    xml_write_element(&document, "C", text);
    writer_format(&document, "</s:A>");
    const struct xml *root = NULL;
    assert_ok(xml_parse(writer_result(&document), &arena, &root, &err));
    require(xml_is(root, "A") && xml_child(xml_child(root, "D"), "E") == NULL);
    assert_string_equal(xml_child_text(root, "B"), "");
    assert_string_equal(xml_child_text(root, "C"), text);
}

static void cut_deep_and_expanding_xml_is_refused(void **state) {
    const struct xml *root = NULL;
    const char *whole = "<A><B>text</B></A>";
    for (size_t size = 0; size < strlen(whole); size++) {
        assert_fails(xml_parse(bytes_at(whole, size), &arena, &root, &err), ERR_UNAVAILABLE, "XML");
    }
    assert_fails(
        xml_parse(bytes_of("<!DOCTYPE A [<!ENTITY e \"x\">]><A>&e;</A>"), &arena, &root, &err),
        ERR_UNAVAILABLE, "DTD");
    AUTO(writer) deep = {0};
    for (int i = 0; i < 1000; i++) writer_format(&deep, "<A><B/>");
    assert_fails(xml_parse(writer_result(&deep), &arena, &root, &err), ERR_UNAVAILABLE, "too deep");
}

static void credentials_files_are_read_as_people_save_them(void **state) {
    static const char *const files[] = {
        "[default]\naws_access_key_id=ID\naws_secret_access_key=a/b+c=",
        "\xef\xbb\xbf[default]\r\naws_access_key_id = ID\r\naws_secret_access_key = a/b+c=\r\n",
        "# Mine\n[ default ]\n  AWS_ACCESS_KEY_ID = \"ID\" ; old\n\taws_secret_access_key: "
        "'a/b+c='\n",
        "[a]\naws_session_token=T\nstray\n[profile default]\naws_access_key_id=ID # new\n"
        "aws_secret_access_key=a/b+c=  \naws_session_token=\n[b]\naws_access_key_id=OTHER\n",
    };
    struct s3_keys keys;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_ok(s3_keys_from_profile(files[i], "default", &arena, &keys, &err));
        assert_string_equal(keys.id, "ID");
        assert_string_equal(keys.secret, "a/b+c=");
        assert_null(keys.token);
    }
    const char *long_token = arena_format(&arena, "%s\naws_session_token=%04000d\n", files[0], 7);
    assert_ok(s3_keys_from_profile(long_token, "default", &arena, &keys, &err));
    assert_int_equal(strlen(keys.token), 4000);

    assert_fails(s3_keys_from_profile(files[0], "work", &arena, &keys, &err), ERR_DENIED,
                 "no profile \"work\"");
    assert_fails(s3_keys_from_profile(files[3], "b", &arena, &keys, &err), ERR_DENIED, "line 3");
    assert_fails(s3_keys_from_profile("[p]\naws_access_key_id=I", "p", &arena, &keys, &err),
                 ERR_DENIED, "secret access key is missing");
    assert_fails(s3_keys_from_profile("[p]\nrole_arn=x", "p", &arena, &keys, &err), ERR_DENIED,
                 "role_arn");
}

static bool lease_with(const char *token, const char *expiry, struct s3_lease *lease,
                       struct error *err) {
    const char *json = arena_format(&arena,
                                    "{\"AccessKeyId\":\"I\",\"SecretAccessKey\":\"a\\/"
                                    "b\",\"Token\":\"%s\",\"Expiration\":\"%s\"}",
                                    token, expiry);
    return s3_lease_from_json(bytes_of(json), &arena, lease, err);
}

static void leases_have_an_expiry_and_keys_that_fit_a_header(void **state) {
    static const char *const times[] = {"2013-05-24T00:00:00Z", "2013-05-24T00:00:00.250Z",
                                        "2013-05-24T02:00:00+02:00"};
    struct s3_lease lease;
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        assert_ok(lease_with("T", times[i], &lease, &err));
        assert_int_equal(lease.expiry_wall_ms, 1369353600000);
        assert_string_equal(lease.keys.secret, "a/b");
    }
    assert_fails(lease_with("T", "soon", &lease, &err), ERR_DENIED, "not a time");
    assert_fails(lease_with("T\\r\\nx: y", times[0], &lease, &err), ERR_DENIED, "line break");
    assert_fails(s3_lease_from_json(bytes_of("[]"), &arena, &lease, &err), ERR_DENIED, "missing");
    assert_fails(s3_lease_from_xml(bytes_of("<A/>"), &arena, &lease, &err), ERR_DENIED, "missing");
}

static enum key_source_kind kind_for(struct s3_options options) {
    struct key_source source;
    assert_ok(key_source_choose(&options, "west", &arena, &source, &err));
    return source.kind;
}

/* Choosing does no I/O. */
static void metadata_services_are_chosen_only_by_the_setting(void **state) {
    char *variables[] = {"AWS_ACCESS_KEY_ID=I",
                         "AWS_SECRET_ACCESS_KEY=S",
                         "AWS_WEB_IDENTITY_TOKEN_FILE=/token",
                         "AWS_ROLE_ARN=role",
                         "AWS_CONTAINER_CREDENTIALS_FULL_URI=http://127.0.0.1:1/keys",
                         "AWS_EC2_METADATA_SERVICE_ENDPOINT=http://127.0.0.1:1",
                         NULL};
    assert_int_equal(kind_for((struct s3_options){.environment = variables}), KEYS_FIXED);
    assert_int_equal(kind_for((struct s3_options){.environment = variables + 2}),
                     KEYS_WEB_IDENTITY);
    assert_int_equal(kind_for((struct s3_options){.environment = variables + 4}), KEYS_FILE);
    assert_int_equal(kind_for((struct s3_options){0}), KEYS_FILE);
    struct s3_options asked = {.credentials = S3_CREDENTIALS_CONTAINER, .environment = variables};
    assert_int_equal(kind_for(asked), KEYS_CONTAINER);
    asked.credentials = S3_CREDENTIALS_INSTANCE;
    assert_int_equal(kind_for(asked), KEYS_INSTANCE);

    struct key_source source;
    assert_fails(key_source_choose(&(struct s3_options){.access_key_id = "I"}, "west", &arena,
                                   &source, &err),
                 ERR_DENIED, "secret access key is missing");
}

static bool refuse(int status, const char *fields, struct error *err) {
    struct http_header region = {"X-Amz-Bucket-Region", "eu-west-1"};
    struct s3_refusal refusal = {
        .reply = &(struct http_reply){status, {&region, 1}},
        .address = &(struct s3_address){.region = "us-east-1"},
        .keys = &(struct s3_keys){"ID", "hunter2", "tok3n"},
        .key_source = "the test",
    };
    if (fields != NULL) {
        const char *document = arena_format(&arena, "<Error>%s</Error>", fields);
        require(xml_parse(bytes_of(document), &arena, &refusal.error, err));
    }
    (void)s3_refusal_explain(&refusal, &arena, err);
    return false;
}

static void refusals_name_their_cause_and_hide_secrets(void **state) {
    assert_fails(refuse(301, "<Code>PermanentRedirect</Code>", &err), ERR_INVALID,
                 "in region \"eu-west-1\", not us-east-1");
    assert_fails(refuse(404, "<Code>NoSuchKey</Code>", &err), ERR_NOT_FOUND, "missing");
    assert_fails(refuse(404, NULL, &err), ERR_INVALID, "bucket.endpoint");
    assert_fails(refuse(502, NULL, &err), ERR_UNAVAILABLE, "HTTP 502");
    assert_fails(refuse(400, "<Code>RequestTimeout</Code>", &err), ERR_UNAVAILABLE, "slow");
    assert_fails(refuse(400, "<Code>InvalidToken</Code><Message>tok3n\nhunter2</Message>", &err),
                 ERR_DENIED, "InvalidToken: [hidden]\\x0a[hidden]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signatures_match_the_examples_of_the_s3_reference),
        cmocka_unit_test(addresses_follow_the_settings_and_then_the_variables),
        cmocka_unit_test(bad_addresses_are_refused_without_their_passwords),
        cmocka_unit_test(text_survives_urls_and_xml),
        cmocka_unit_test(cut_deep_and_expanding_xml_is_refused),
        cmocka_unit_test(credentials_files_are_read_as_people_save_them),
        cmocka_unit_test(leases_have_an_expiry_and_keys_that_fit_a_header),
        cmocka_unit_test(metadata_services_are_chosen_only_by_the_setting),
        cmocka_unit_test(refusals_name_their_cause_and_hide_secrets),
    };
    return cmocka_run_group_tests(tests, NULL, free_arena);
}
