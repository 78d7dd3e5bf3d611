// Each operation, and what its completion carries.
#include "harness.h"
#include <time.h>

TEST(host, the_blocking_forms_put_get_head_and_delete) {
    objring_client *client = CLIENT();
    const char *key = "blocking/gr\xc3\xbc\xc3\x9f e+%20";
    objring_completion put = OBJRING_COMPLETION_INIT, got = put, head = put;
    char text[16] = "...............";
    OK(objring_put(client, "test", key, "hello, world", 12, &put));
    CHECK(put.bytes == 12 && put.object_size == 12 && put.etag[0] == '"' && !strcmp(put.transport, "tcp"));

    OK(objring_get(client, "test", key, text, sizeof text, &got));
    CHECK(!strcmp(text, "hello, world...") && got.bytes == 12 && got.object_size == 12 && !strcmp(got.etag, put.etag));
    CHECK(got.verified && !strcmp(got.transport, "tcp") && !got.rdma_bytes && !*got.gpu_path && *got.request_id);
    CHECK(!*got.code && !got.http_status && !got.memory_retained);

    OK(objring_head(client, "test", key, &head));
    CHECK(head.object_size == 12 && !head.bytes && !strcmp(head.etag, put.etag));
    CHECK(labs(head.last_modified - time(NULL)) < 600 && head.last_modified == got.last_modified);

    OK(objring_delete(client, "test", key, NULL));
    EXPECT(OBJRING_ERROR_NOT_FOUND, objring_head(client, "test", key, NULL));
    OK(objring_client_free(client));
}

TEST(host, objects_of_no_bytes_and_of_several_parts) {
    objring_client *client = CLIENT("part-size", "5M");
    OK(objring_put(client, "test", "empty", NULL, 0, NULL));
    CHECK(!CALL(OBJRING_OK, client, ON(OBJRING_GET, "empty")).object_size);
    unsigned char *bytes = store(client, "parts", 1, 11 * MIB + 3);
    check_stored(client, "parts", bytes, 11 * MIB + 3);
    CHECK(strstr(CALL(OBJRING_OK, client, ON(OBJRING_HEAD, "parts")).etag, "-3\""));
    free(bytes);
    OK(objring_client_free(client));
}

TEST(host, a_range_stops_at_its_length_or_at_the_end) {
    objring_client *client = CLIENT();
    unsigned char *bytes = store(client, "range", 2, 1000), found[100];
    objring_request range = ON(OBJRING_GET_RANGE, "range", .data = found, .length = 100, .offset = 7);
    objring_completion done = CALL(OBJRING_OK, client, range);
    CHECK(done.bytes == 100 && done.object_size == 1000 && !done.verified && !memcmp(found, bytes + 7, 100));
    range.offset = 990;
    CHECK(CALL(OBJRING_OK, client, range).bytes == 10 && !memcmp(found, bytes + 990, 10));
    range.offset = 1000;
    CALL(OBJRING_ERROR_INVALID_RANGE, client, range);
    range.offset = UINT64_MAX;
    CALL(OBJRING_ERROR_INVALID_RANGE, client, range);
    CALL(OBJRING_ERROR_BUFFER_TOO_SMALL, client, ON(OBJRING_GET, "range", .data = found, .length = 100));
    free(bytes);
    OK(objring_client_free(client));
}

TEST(host, slices_come_in_any_order_and_may_overlap_in_the_object) {
    objring_client *client = CLIENT();
    unsigned char *bytes = store(client, "scatter", 3, 3 * MIB), found[600];
    objring_slice slices[] = {
        {3 * MIB - 100, found, 100}, {5, found + 100, 300}, {250, found + 400, 200}, {9, NULL, 0}};
    objring_request scatter = ON(OBJRING_GET_SCATTER, "scatter", .slices = slices, .slice_count = COUNT(slices));
    CHECK(CALL(OBJRING_OK, client, scatter).bytes == 600);
    for (size_t i = 0; i < 3; i++) CHECK(!memcmp(slices[i].data, bytes + slices[i].offset, slices[i].length));
    slices[0].offset++;
    CALL(OBJRING_ERROR_INVALID_RANGE, client, scatter);
    slices[0].offset = UINT64_MAX;
    CALL(OBJRING_ERROR_INVALID_RANGE, client, scatter);
    slices[0].length++;
    INVALID("overlap", objring_call(client, &scatter, NULL));
    free(bytes);
    OK(objring_client_free(client));
}

TEST(host, a_failure_has_the_s3_code_the_request_id_and_a_message) {
    objring_client *client = CLIENT();
    objring_completion done = CALL(OBJRING_ERROR_NOT_FOUND, client, ON(OBJRING_GET, "missing", .tag = 9));
    CHECK(done.http_status == 404 && !strcmp(done.code, "NoSuchKey") && *done.request_id && !done.memory_retained);
    CHECK(strstr(done.message, "s3://test/missing") && !strcmp(done.message, objring_last_error()));
    CHECK(!done.bytes && !*done.etag && !*done.transport && !*done.version_id);

    // A message is cut between characters.
    char key[1024] = "";
    for (int i = 0; i < 1020; i++) key[i] = i % 102 < 100 ? "\xc3\xa9"[i % 2] : "/x"[i % 2];
    done = CALL(OBJRING_ERROR_NOT_FOUND, client, ON(OBJRING_GET, key));
    size_t length = strlen(done.message);
    CHECK(length >= sizeof done.message - 2 && length < sizeof done.message && done.message[length - 1] != '\xc3');
    OK(objring_client_free(client));
}

TEST(host, conditions_versions_and_headers_reach_the_server) {
    objring_client *client = CLIENT();
    char byte = 'a';
    OK(objring_delete(client, "test", "once", NULL));
    objring_request put = ON(OBJRING_PUT, "once", .data = &byte, .length = 1, .if_none_match = "*");
    objring_completion first = CALL(OBJRING_OK, client, put);
    byte = 'b';
    CALL(OBJRING_ERROR_PRECONDITION_FAILED, client, put);
    CALL(OBJRING_ERROR_PRECONDITION_FAILED, client, ON(OBJRING_PUT, "once", .if_match = "0123"));
    CALL(OBJRING_ERROR_PRECONDITION_FAILED, client, ON(OBJRING_GET, "once", .if_match = "0123"));
    CALL(OBJRING_ERROR_NOT_MODIFIED, client, ON(OBJRING_HEAD, "once", .if_none_match = first.etag));
    objring_pair header = {"If-Match", "\"0123\""};
    CALL(OBJRING_ERROR_PRECONDITION_FAILED, client, ON(OBJRING_HEAD, "once", .headers = &header, .header_count = 1));
    check_stored(client, "once", "a", 1);

    objring_request versioned = REQUEST(OBJRING_PUT, .bucket = "versions", .key = "k", .data = &byte, .length = 1);
    objring_completion old = CALL(OBJRING_OK, client, versioned);
    byte = 'c';
    CALL(OBJRING_OK, client, versioned);
    versioned.operation = OBJRING_GET, versioned.version_id = old.version_id;
    CHECK(!strcmp(CALL(OBJRING_OK, client, versioned).version_id, old.version_id) && byte == 'b');
    CALL(OBJRING_OK, client, REQUEST(OBJRING_DELETE, .bucket = "versions", .key = "k", .version_id = old.version_id));
    CALL(OBJRING_ERROR_NOT_FOUND, client, versioned);
    OK(objring_client_free(client));
}

static size_t next_page(objring_client *client, objring_listing *listing) {
    return CALL(OBJRING_OK, client, REQUEST(OBJRING_LIST, .listing = listing)).entry_count;
}

TEST(host, a_listing_gives_every_key_once_a_page_at_a_time) {
    enum { KEYS = 1003 };
    objring_client *client = CLIENT("concurrency", "16");
    objring_queue *queue = queue_of(client, KEYS);
    char key[32];
    for (int i = 0; i < KEYS; i++) {
        snprintf(key, sizeof key, "list/%s%04d", i < 1001 ? "a/" : "", i);
        OK(objring_submit(queue, &ON(OBJRING_PUT, key, .data = "abc", .length = 3), 1));
    }
    for (int i = 0; i < KEYS; i++) OK(reap_one(queue).status);

    objring_listing *listing;
    objring_entry entry = OBJRING_ENTRY_INIT;
    OK(objring_listing_new(client, "test", "list/a/", NULL, NULL, &listing));
    int seen = 0;
    for (size_t count; (count = next_page(client, listing));) {
        CHECK(count <= 1000);
        for (size_t i = 0; i < count; i++) {
            OK(objring_listing_entry(listing, i, &entry));
            snprintf(key, sizeof key, "list/a/%04d", seen++);
            CHECK(!strcmp(entry.key, key) && entry.key_length == strlen(key) && entry.size == 3 && !entry.is_prefix);
            CHECK(*entry.etag && entry.last_modified > 0);
        }
        INVALID("no entry", objring_listing_entry(listing, count, &entry));
    }
    CHECK(seen == 1001 && !next_page(client, listing));
    OK(objring_listing_free(listing));

    OK(objring_listing_new(client, "test", "list/", "/", "list/1001", &listing));
    OK(objring_submit(queue, &REQUEST(OBJRING_LIST, .listing = listing), 1));
    CHECK(reap_one(queue).entry_count == 2);
    OK(objring_listing_entry(listing, 1, &entry));
    CHECK(entry.is_prefix && !strcmp(entry.key, "list/a/"));
    OK(objring_listing_free(listing));

    // A failure is never followed by what looks like the end.
    OK(objring_listing_new(client, "absent", NULL, NULL, NULL, &listing));
    for (int i = 0; i < 2; i++) CALL(OBJRING_ERROR_NOT_FOUND, client, REQUEST(OBJRING_LIST, .listing = listing));
    OK(objring_listing_free(listing));
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
}

TEST(host, buffers_may_overlap_and_serve_another_client) {
    objring_client *client = CLIENT(), *other = CLIENT();
    unsigned char *bytes = store(client, "overlap", 15, 100), found[100];
    objring_buffer *whole, *again, *part;
    OK(objring_buffer_register(other, OBJRING_HOST, found, 100, &whole));
    OK(objring_buffer_register(client, OBJRING_HOST, found, 100, &again));
    OK(objring_buffer_register(client, OBJRING_HOST, found + 10, 10, &part));
    OK(objring_buffer_free(again));
    OK(objring_client_free(other));
    CALL(OBJRING_OK, client, ON(OBJRING_GET, "overlap", .data = found, .length = 100, .buffer = whole));
    CHECK(!memcmp(found, bytes, 100));
    OK(objring_buffer_free(whole));
    CALL(OBJRING_OK, client, ON(OBJRING_GET_RANGE, "overlap", .data = found + 10, .length = 10, .buffer = part));
    CHECK(!memcmp(found + 10, bytes, 10));
    OK(objring_buffer_free(part));
    free(bytes);
    OK(objring_client_free(client));
}

TEST(host, a_request_must_lie_within_its_buffer) {
    objring_client *client = CLIENT();
    unsigned char *bytes = store(client, "within", 4, 100), *memory = calloc(300, 1), copy[100];
    objring_buffer *buffer;
    OK(objring_buffer_register(client, OBJRING_HOST, memory + 100, 150, &buffer));
    objring_request get = ON(OBJRING_GET, "within", .data = memory + 150, .length = 100, .buffer = buffer);
    CALL(OBJRING_OK, client, get);
    OK(objring_buffer_read(buffer, 50, copy, 100));
    CHECK(!memcmp(memory + 150, bytes, 100) && !memcmp(copy, bytes, 100));
    get.data = memory + 151;
    INVALID("not within", objring_call(client, &get, NULL));
    get.data = memory + 99, get.operation = OBJRING_PUT;
    INVALID("not within", objring_call(client, &get, NULL));
    get.data = memory + 100, get.memory = OBJRING_GPU(0);
    INVALID("where the buffer is", objring_call(client, &get, NULL));
    OK(objring_buffer_write(buffer, 149, "x", 1));
    CHECK(memory[249] == 'x');
    INVALID("not within", objring_buffer_write(buffer, 150, "x", 1));
    INVALID("not within", objring_buffer_read(buffer, SIZE_MAX, copy, 2));
    OK(objring_buffer_free(buffer));
    free(bytes), free(memory);
    OK(objring_client_free(client));
}
