"""Each request of the S3 bucket against MinIO, with and without faults on the way."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import pytest

from tests.clients.support import IS_FULL, PATIENCE_S
from tests.tiering.support.probe import BucketError
from tools.fault_proxy import Fault, Reply, s3_error
from tools.minio import KMS_KEY, REGION, make_certificate

PART_BYTES = 5 << 20
SMALL, LARGE = os.urandom(100_000), os.urandom(2 * PART_BYTES + 1)


@pytest.fixture
def open_bucket(minio, bucket, proxy, new_probe):
    def open_with(settings=None, prefix="/p"):
        usual = minio.settings(proxy.endpoint) | {
            "bucket.part.bytes": PART_BYTES,
            "log.level": "debug",
        }
        return new_probe(f"s3://{bucket}{prefix}", usual | (settings or {}))

    return open_with


@pytest.fixture
def probe(open_bucket):
    return open_bucket()


def once_each(action):
    """A rule that spoils the first try of each kind of request."""
    seen = set()

    def rule(request):
        kind = (request.method, request.target.partition("uploadId")[0])
        is_first = kind not in seen
        seen.add(kind)
        return action if is_first else None

    return rule


@pytest.mark.parametrize("prefix", ["", "/a b/é+&<$%41>"])
def test_objects_are_written_read_listed_and_deleted(open_bucket, minio, bucket, prefix):
    probe = open_bucket(prefix=prefix)
    for key in ("d/1", "d/2", "e"):
        probe.put(key, SMALL)
    assert minio.call("GET", f"/{bucket}{prefix}/d/1")[0] == SMALL
    assert probe.get("d/1", 10, 20) == SMALL[10:30]
    assert probe.get("d/1", len(SMALL) - 5, 20) == SMALL[-5:]
    assert probe.get("d/1", len(SMALL), 20) == b""
    assert (probe.pages(), probe.pages("d/")) == ([["d/1", "d/2", "e"]], [["d/1", "d/2"]])
    probe.delete("d/1", "d/2", "never-there")
    probe.delete("e")
    probe.delete("e")
    assert minio.objects(bucket) == {}
    with pytest.raises(BucketError, match=r"^not-found .*/e: "):
        probe.get("e", 0, 1)


def test_connections_are_kept_and_requests_counted(probe, proxy):
    for _ in range(5):
        probe.put("a", SMALL)
        probe.get("a", 0, 1000)
    assert len({each.client_port for each in proxy.requests}) == 2
    assert (probe.metric("requests", "put"), probe.metric("bytes", "put")) == (5, 5 * len(SMALL))
    assert (probe.metric("requests", "get"), probe.metric("bytes", "get")) == (5, 5000)


@pytest.mark.parametrize(("size", "request_count"), [(PART_BYTES, 1), (len(LARGE), 5)])
def test_a_large_object_goes_in_parts(probe, minio, bucket, size, request_count):
    probe.put("a", LARGE[:size])
    assert minio.call("GET", f"/{bucket}/p/a")[0] == LARGE[:size]
    assert probe.metric("requests", "put") == request_count


def test_a_listing_comes_in_pages_and_a_page_goes_in_one_delete(probe, proxy, minio, bucket):
    page_count = 1000 if IS_FULL else 10

    def shorten_page(request):
        path, _, query = request.target.partition("?")
        asked = dict(parse_qsl(query)) | {"max-keys": str(page_count)}
        return Reply(200, minio.call("GET", path, asked)[0]) if request.method == "GET" else None

    if not IS_FULL:
        proxy.rule = shorten_page
    keys = [f"k/{number:04}" for number in range(page_count + 3)]
    with ThreadPoolExecutor(4) as pool:
        paths = [f"/{bucket}/p/{each}" for each in keys] + [f"/{bucket}/p2/k/other"]
        list(pool.map(lambda path: minio.call("PUT", path, body=b"x"), paths))
    assert probe.pages("k/") == [keys[:-3], keys[-3:]]
    probe.delete(*keys[:-3])
    assert probe.pages() == [keys[-3:]]
    assert probe.metric("requests", "delete") == 1


def test_a_listing_goes_on_past_an_empty_page(probe, proxy):
    def page(content):
        return Reply(200, f"<ListBucketResult>{content}</ListBucketResult>".encode())

    empty = page(
        "<IsTruncated>true</IsTruncated><NextContinuationToken>t/1</NextContinuationToken>"
    )
    last = page("<Contents><Key>p/a</Key></Contents>")
    proxy.rule = lambda request: last if "continuation-token=t%2F1&" in request.target else empty
    assert probe.pages() == [["a"]]


@pytest.mark.parametrize("refusal", [s3_error(501, "NotImplemented"), Reply(405)])
def test_a_store_without_bulk_delete_gets_single_ones(probe, proxy, minio, bucket, refusal):
    proxy.rule = lambda request: refusal if request.method == "POST" else None
    keys = [f"k{number}" for number in range(20)]
    for key in keys:
        probe.put(key, b"x")
    probe.delete(*keys[:15])
    probe.delete(*keys[15:])
    assert minio.objects(bucket) == {}
    assert [each.method for each in proxy.requests].count("POST") == 1


def test_a_bulk_delete_fails_if_one_key_stays(probe, proxy):
    result = "<DeleteResult><Error><Key>p/b</Key><Code>AccessDenied</Code></Error></DeleteResult>"
    proxy.rule = lambda _: Reply(200, result.encode())
    with pytest.raises(BucketError, match=r'^denied .*"p/b": access is denied'):
        probe.delete("a", "b")


@pytest.mark.parametrize(
    "action",
    [s3_error(503, "SlowDown"), Reply(502), Fault.RESET, Fault.FLIP_REQUEST, Fault.CUT_REPLY],
    ids=["503", "502", "reset", "flipped", "cut"],
)
def test_every_request_is_tried_again(probe, proxy, minio, bucket, action):
    spoil = once_each(action)

    def is_completion(request):  # Its second try may find the upload gone, which a PUT may report.
        return request.method == "POST" and "uploadId" in request.target

    proxy.rule = lambda r: None if isinstance(action, Fault) and is_completion(r) else spoil(r)
    probe.put("small", SMALL)
    probe.put("large", LARGE)
    assert probe.get("small", 0, 1 << 20) == SMALL
    assert probe.get("large", 0, len(LARGE)) == LARGE
    assert probe.pages() == [["large", "small"]]
    probe.delete("small", "large")
    assert minio.objects(bucket) == {}
    assert sum(probe.metric("request_failures", kind) for kind in ("put", "get")) >= 3


def test_a_stalled_reply_times_out(open_bucket, proxy):
    open_bucket().put("a", SMALL)
    proxy.rule = lambda _: Fault.STALL_REPLY
    with pytest.raises(BucketError, match=r"^unavailable .*timed out"):
        open_bucket({"bucket.timeout.ms": 100}).get("a", 0, len(SMALL))


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, b"0123"),
        Reply(206, b"0123", {"content-range": "bytes 0-3/100"}),
        Reply(206, b"01", {"content-range": "bytes 4-5/100"}),
    ],
    ids=["whole", "elsewhere", "short"],
)
def test_a_reply_with_another_range_is_never_taken(probe, proxy, reply):
    probe.put("a", SMALL)
    proxy.rule = once_each(reply)
    assert probe.get("a", 4, 4) == SMALL[4:8]


def test_a_server_that_agrees_to_everything_stores_nothing(probe, proxy):
    proxy.rule = lambda _: Reply(200, b"<html/>")
    for request in (lambda: probe.put("a", SMALL), lambda: probe.put("a", LARGE), probe.pages):
        with pytest.raises(BucketError, match=r"^invalid .*bucket\.endpoint"):
            request()


@pytest.mark.parametrize("cause", ["part", "completion", "source"])
def test_a_failed_upload_is_aborted(probe, proxy, minio, bucket, cause):
    def rule(request):
        if cause == "part" and "partNumber=2" in request.target:
            return s3_error(403, "AccessDenied")
        if cause == "completion" and request.method == "POST" and "uploadId" in request.target:
            assert minio.open_upload_count(bucket, "p/a") == 1
            return s3_error(200, "AccessDenied")  # S3 sends the status before it knows.
        return None

    proxy.rule = rule
    with pytest.raises(BucketError, match="ends early" if cause == "source" else "^denied"):
        probe.put("a", LARGE, len(LARGE) + (cause == "source"))
    assert (minio.objects(bucket), minio.open_upload_count(bucket, "p/a")) == ({}, 0)


def test_a_stop_ends_an_upload_that_hangs_and_aborts_it(open_bucket, proxy):
    probe = open_bucket({"bucket.timeout.ms": 900_000})
    has_ended = threading.Event()

    def rule(request):
        if request.method == "PUT":
            probe.cancel_all()
            has_ended.wait(PATIENCE_S)
            return Fault.RESET
        return None

    proxy.rule = rule
    with pytest.raises(BucketError, match=r"^stopping"):
        probe.put("a", LARGE)
    has_ended.set()
    with pytest.raises(BucketError, match=r"^stopping"):
        probe.get("a", 0, 1)
    assert probe.metric("requests", "delete") == 1


def test_the_bucket_can_be_named_in_the_host(open_bucket, proxy, bucket):
    endpoint = f"http://localhost:{proxy.server_port}"  # libcurl knows *.localhost for loopback.
    probe = open_bucket({"bucket.endpoint": endpoint, "bucket.addressing": "virtual"})
    probe.put("a", SMALL)
    assert probe.pages() == [["a"]]
    first = proxy.requests[0]
    assert (first.headers["host"].partition(":")[0], first.target) == (
        f"{bucket}.localhost",
        "/p/a",
    )


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"bucket.encryption": "sse-s3"}, "AES256"),
        ({"bucket.encryption": "sse-kms", "bucket.encryption.key.id": KMS_KEY}, "aws:kms"),
    ],
)
def test_objects_are_encrypted_when_asked(open_bucket, minio, bucket, settings, expected):
    probe = open_bucket(settings)
    for key, content in (("small", SMALL), ("large", LARGE)):
        probe.put(key, content)
        assert (
            minio.call("HEAD", f"/{bucket}/p/{key}")[1]["x-amz-server-side-encryption"] == expected
        )
        assert probe.get(key, 70_000, 100) == content[70_000:70_100]


def test_tls_needs_a_certificate_that_is_trusted_and_names_the_host(tls_minio, new_probe, tmp_path):
    url, trusted = f"s3://{tls_minio.new_bucket()}", {"bucket.ca.file": tls_minio.ca_file}
    probe = new_probe(url, tls_minio.settings() | trusted)
    probe.put("a", LARGE)
    assert probe.get("a", 0, len(LARGE)) == LARGE
    for settings in (
        {},
        {"bucket.ca.file": make_certificate(tmp_path / "other")},
        trusted | {"bucket.endpoint": f"https://localhost:{tls_minio.port}"},
    ):
        with pytest.raises(BucketError, match=r"^invalid .*cannot trust .*bucket\.ca\.file"):
            new_probe(url, tls_minio.settings() | settings).pages()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bucket.region": "elsewhere"}, f'^invalid .*in region "{REGION}", not elsewhere'),
        ({"bucket.access.key.id": "nobody"}, "^denied .*does not know the access key id"),
        ({"bucket.secret.access.key": "hunter2"}, "^denied .*the secret access key is wrong"),
        ({"bucket.session.token": "hunter2"}, "^denied .*the session token is wrong"),
        ({"bucket.ca.file": "/nonexistent"}, "bucket.ca.file: open /nonexistent"),
        ({"bucket.encryption.key.id": "k"}, "needs bucket.encryption=sse-kms"),
    ],
)
def test_a_wrong_setting_is_named(minio, bucket, new_probe, settings, message):
    for request in (lambda probe: probe.pages(), lambda probe: probe.put("a", LARGE)):
        with pytest.raises(BucketError, match=message) as raised:
            request(new_probe(f"s3://{bucket}", minio.settings() | settings))
        assert "hunter2" not in str(raised.value)
        assert minio.secret not in str(raised.value)


def test_a_missing_bucket_is_not_a_missing_object(minio, new_probe):
    with pytest.raises(BucketError, match=r"^invalid .*s3://no-such/a: the bucket does not exist"):
        new_probe("s3://no-such", minio.settings()).get("a", 0, 1)


def test_a_wrong_clock_is_named(probe):
    probe.ask("skew", 3_630_000)
    with pytest.raises(BucketError, match=r"^invalid .*clock is 3[56]\d\d s ahead of the store's"):
        probe.pages()
