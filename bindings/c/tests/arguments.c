// Wrong arguments, settings, versions, and structures of other releases.
#include "harness.h"

TEST(host, a_null_pointer_is_an_error_code) {
    objring_client *client = unanswered_client(), *no_client = client;
    objring_queue *queue = queue_of(client, 1), *no_queue = queue;
    objring_buffer *buffer, *no_buffer;
    objring_listing *listing, *no_listing;
    objring_completion done = OBJRING_COMPLETION_INIT;
    objring_entry entry = OBJRING_ENTRY_INIT;
    char text[8];
    void *data;
    size_t count;
    OK(objring_buffer_allocate(client, OBJRING_HOST, 8, &data, &buffer));
    OK(objring_listing_new(client, "test", NULL, NULL, NULL, &listing));
#define NULL_IN(call) INVALID("is null", call)
    NULL_IN(objring_client_new(NULL, 0, NULL));
    NULL_IN(objring_client_new(NULL, 1, &no_client));
    NULL_IN(objring_client_new(&(objring_pair){NULL, "x"}, 1, &no_client));
    NULL_IN(objring_client_new(&(objring_pair){"region", NULL}, 1, &no_client));
    NULL_IN(objring_call(client, NULL, &done));
    NULL_IN(objring_call(client, &REQUEST(OBJRING_LIST), NULL));
    NULL_IN(objring_call(client, &ON(OBJRING_GET_SCATTER, "k", .slice_count = 1), NULL));
    NULL_IN(objring_call(client, &ON(OBJRING_HEAD, "k", .header_count = 1), NULL));
    NULL_IN(objring_get(NULL, "test", "k", text, 1, NULL));
    NULL_IN(objring_get(client, "test", "k", NULL, 1, NULL));
    NULL_IN(objring_put(client, "test", "k", NULL, 1, NULL));
    NULL_IN(objring_head(client, NULL, "k", NULL));
    NULL_IN(objring_delete(client, "test", NULL, NULL));
    NULL_IN(objring_queue_new(NULL, 1, NULL, NULL, &no_queue));
    NULL_IN(objring_queue_new(client, 1, NULL, NULL, NULL));
    NULL_IN(objring_submit(NULL, &ON(OBJRING_HEAD, "k"), 1));
    NULL_IN(objring_submit(queue, NULL, 1));
    NULL_IN(objring_reap(NULL, &done, 1, 1, 0, &count));
    NULL_IN(objring_reap(queue, NULL, 1, 1, 0, &count));
    NULL_IN(objring_reap(queue, &done, 1, 1, 0, NULL));
    NULL_IN(objring_queue_descriptor(NULL, &(int){0}));
    NULL_IN(objring_queue_descriptor(queue, NULL));
    NULL_IN(objring_cancel(NULL, 0));
    NULL_IN(objring_queue_close(NULL));
    NULL_IN(objring_buffer_register(NULL, OBJRING_HOST, text, 1, &no_buffer));
    NULL_IN(objring_buffer_register(client, OBJRING_HOST, NULL, 1, &no_buffer));
    NULL_IN(objring_buffer_register(client, OBJRING_HOST, text, 1, NULL));
    NULL_IN(objring_buffer_allocate(client, OBJRING_HOST, 1, NULL, &no_buffer));
    NULL_IN(objring_buffer_write(NULL, 0, text, 1));
    NULL_IN(objring_buffer_write(buffer, 0, NULL, 1));
    NULL_IN(objring_buffer_read(buffer, 0, NULL, 1));
    NULL_IN(objring_listing_new(NULL, "test", NULL, NULL, NULL, &no_listing));
    NULL_IN(objring_listing_new(client, NULL, NULL, NULL, NULL, &no_listing));
    NULL_IN(objring_listing_entry(NULL, 0, &entry));
    NULL_IN(objring_listing_entry(listing, 0, NULL));
    NULL_IN(objring_describe_libraries(text, 1, NULL));
    NULL_IN(objring_sample_rdma_token(client, NULL, text, 1));
    CHECK(!no_client && !no_queue && !no_buffer && !no_listing);
    CHECK(done.status == OBJRING_ERROR_INVALID_ARGUMENT && strstr(done.message, "is null"));
    CHECK(!objring_client_free(NULL) && !objring_queue_free(NULL) && !objring_buffer_free(NULL) &&
          !objring_listing_free(NULL));
    CHECK(!objring_client_free(client) && !objring_queue_free(queue));
    CHECK(!objring_buffer_free(buffer) && !objring_listing_free(listing));
}

TEST(host, bad_lengths_text_and_fields_are_named) {
    objring_client *client = unanswered_client(), *no_client;
    objring_queue *queue = queue_of(client, 1), *no_queue;
    objring_buffer *no_buffer;
    objring_completion done = OBJRING_COMPLETION_INIT;
    char text[8], long_key[1026] = "";
    memset(long_key, 'k', 1025);
    INVALID("past the end", objring_get(client, "test", "k", text, (size_t)-1, NULL));
    INVALID("past the end", objring_put(client, "test", "k", text, SIZE_MAX / 2 + 1, NULL));
    INVALID("length of 0", objring_buffer_register(client, OBJRING_HOST, text, 0, &no_buffer));
    INVALID("past the end", objring_buffer_allocate(client, OBJRING_HOST, SIZE_MAX, &(void *){0}, &no_buffer));
    EXPECT(OBJRING_ERROR_SYSTEM, objring_buffer_allocate(client, OBJRING_HOST, SIZE_MAX / 4, &(void *){0}, &no_buffer));
    INVALID("capacity", objring_queue_new(client, 0, NULL, NULL, &no_queue));
    INVALID("capacity", objring_queue_new(client, OBJRING_QUEUE_CAPACITY_MAX + 1, NULL, NULL, &no_queue));
    INVALID("most", objring_reap(queue, &done, 0, 0, 0, &(size_t){0}));
    INVALID("most", objring_reap(queue, &done, 2, 1, 0, &(size_t){0}));
    INVALID("timeout", objring_reap(queue, &done, 1, 1, -2, &(size_t){0}));
    EXPECT(OBJRING_ERROR_LIMIT_EXCEEDED, objring_head(client, "test", long_key, NULL));
    CALL(OBJRING_ERROR_LIMIT_EXCEEDED, client,
         ON(OBJRING_GET_SCATTER, "k", .slices = &(objring_slice){0}, .slice_count = SIZE_MAX));

    INVALID("key is not UTF-8", objring_head(client, "test", "\xff", NULL));
    INVALID("not UTF-8", objring_client_new(&(objring_pair){"region", "\xc3"}, 1, &no_client));
    INVALID("not a bucket name", objring_head(client, "s3://test", "k", NULL));
    INVALID("needs a key", objring_delete(client, "test", "", NULL));
    objring_pair smuggled = {"x-amz-meta-a", "b\r\nc: d"};
    CALL(OBJRING_ERROR_INVALID_ARGUMENT, client, ON(OBJRING_PUT, "k", .headers = &smuggled, .header_count = 1));

    INVALID("no operation 0", objring_call(client, &ON(0, "k"), NULL));
    INVALID("no operation 99", objring_call(client, &ON(99, "k"), NULL));
    INVALID("OBJRING_GET takes no offset", objring_call(client, &ON(OBJRING_GET, "k", .offset = 1), NULL));
    INVALID("takes no offset", objring_call(client, &ON(OBJRING_PUT, "k", .offset = 1), NULL));
    INVALID("takes no version_id", objring_call(client, &ON(OBJRING_PUT, "k", .version_id = "v"), NULL));
    INVALID("takes no if_match", objring_call(client, &ON(OBJRING_DELETE, "k", .if_match = "e"), NULL));
    INVALID("takes no stream", objring_call(client, &ON(OBJRING_GET, "k", .stream_gpu = 1), NULL));
    INVALID("needs stream_gpu", objring_call(client, &ON(OBJRING_PUT, "k", .stream = text), NULL));
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
}

TEST(host, settings_go_by_name_as_the_command_line_has_them) {
    objring_client *client;
    INVALID("memory-limit", objring_client_new(&(objring_pair){"colour", "red"}, 1, &client));
    INVALID("threads cannot be \"many\"", objring_client_new(&(objring_pair){"threads", "many"}, 1, &client));
    INVALID("secret-access-key", objring_client_new(&(objring_pair){"access-key-id", "id"}, 1, &client));

    const char *id = getenv("AWS_ACCESS_KEY_ID"), *secret = getenv("AWS_SECRET_ACCESS_KEY");
    objring_client *clients[] = {
        CLIENT("Access_Key_Id", id, "--secret-access-key", secret, "MEMORY_LIMIT", "64M"),
        CLIENT("access-key-id", id, "secret-access-key", "wrong"),
        CLIENT("aws_access_key_id", id, "AWS_SECRET_ACCESS_KEY", "wrong"),
        CLIENT("no-sign-request", ""),
    };
    for (size_t i = 0; i < COUNT(clients); i++) {
        CALL(i ? OBJRING_ERROR_ACCESS_DENIED : OBJRING_ERROR_NOT_FOUND, clients[i], ON(OBJRING_GET, "missing"));
        OK(objring_client_free(clients[i]));
    }
}

TEST(host, the_header_and_the_library_have_versions_that_must_match) {
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", OBJRING_VERSION_MAJOR, OBJRING_VERSION_MINOR, OBJRING_VERSION_PATCH);
    CHECK(!strcmp(objring_version(), version));
    OK(OBJRING_CHECK_VERSION());
    REFUSED(OBJRING_ERROR_VERSION, version, objring_check_version(OBJRING_VERSION_MAJOR + 1, OBJRING_VERSION_MINOR));
    EXPECT(OBJRING_ERROR_VERSION, objring_check_version(OBJRING_VERSION_MAJOR, OBJRING_VERSION_MINOR + 1));
    EXPECT(OBJRING_VERSION_MAJOR ? OBJRING_OK : OBJRING_ERROR_VERSION, objring_check_version(OBJRING_VERSION_MAJOR, 0));
}

static void *fail_on_another_thread(void *unused) {
    CHECK(!*objring_last_error());
    INVALID("queue is null", objring_queue_close(NULL));
    return unused;
}

TEST(host, each_thread_has_its_own_last_error) {
    pthread_t thread;
    INVALID("client is null", objring_head(NULL, "test", "k", NULL));
    pthread_create(&thread, NULL, fail_on_another_thread, NULL);
    pthread_join(thread, NULL);
    CHECK(!strcmp(objring_last_error(), "client is null") && !strcmp(objring_status_name(-1), "unknown"));
}

static void fail_at_exit(void *has_failed) {
    INVALID("thread exits", objring_queue_close(NULL));
    *(bool *)has_failed = true;
}

static pthread_key_t exit_key;

static void *fail_now_and_at_exit(void *has_failed) {
    pthread_setspecific(exit_key, has_failed);
    return fail_on_another_thread(NULL);
}

TEST(host, a_failure_in_an_exit_handler_says_why_it_has_no_message) {
    pthread_t thread;
    bool has_failed = false;
    pthread_key_create(&exit_key, fail_at_exit);
    pthread_create(&thread, NULL, fail_now_and_at_exit, &has_failed);
    pthread_join(thread, NULL);
    CHECK(has_failed);
}

TEST(host, smaller_structures_are_not_read_or_written_past_their_ends) {
    enum { OLD_REQUEST = offsetof(objring_request, buffer), OLD_COMPLETION = offsetof(objring_completion, request_id) };
    objring_client *client = CLIENT();
    objring_queue *queue = queue_of(client, 2);
    free(store(client, "sizes", 8, 5));
    char *requests = malloc(2 * OLD_REQUEST), *done = memset(malloc(3 * OLD_COMPLETION), 0x7f, 3 * OLD_COMPLETION);
    for (int i = 0; i < 2; i++) {
        objring_request request = ON(OBJRING_HEAD, "sizes", .tag = 1 + i);
        request.struct_size = OLD_REQUEST;
        memcpy(requests + i * OLD_REQUEST, &request, OLD_REQUEST);
    }
    memcpy(done, &(size_t){OLD_COMPLETION}, sizeof(size_t));
    size_t count;
    OK(objring_submit(queue, (void *)requests, 2));
    OK(objring_reap(queue, (void *)done, 2, 2, OBJRING_FOREVER, &count));
    uint64_t tags = 0;
    for (int i = 0; i < 2; i++) {
        objring_completion whole = {0};
        memcpy(&whole, done + i * OLD_COMPLETION, OLD_COMPLETION);
        CHECK(whole.struct_size == OLD_COMPLETION && !whole.status && whole.object_size == 5 && whole.etag[0] == '"');
        tags |= whole.tag;
    }
    for (int at = 2 * OLD_COMPLETION; at < 3 * OLD_COMPLETION; at++) CHECK(done[at] == 0x7f);
    CHECK(tags == 3);

    size_t unset[] = {0, 8, sizeof(objring_request) - 1, SIZE_MAX - 7};
    for (size_t i = 0; i < COUNT(unset); i++) {
        INVALID("sizeof(objring_request)", objring_submit(queue, &(objring_request){.struct_size = unset[i]}, 1));
        INVALID("sizeof(objring_completion)",
                objring_head(client, "test", "k", &(objring_completion){.struct_size = unset[i]}));
    }
    free(requests), free(done);
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
}

TEST(host, fields_that_the_library_lacks_must_be_zero_and_are_zeroed) {
    objring_client *client = CLIENT();
    objring_queue *queue = queue_of(client, 2);
    struct {
        objring_request known;
        uint64_t added;
    } requests[] = {{ON(OBJRING_HEAD, "missing"), 0}, {ON(OBJRING_HEAD, "missing"), 1}};
    struct {
        objring_completion known;
        uint64_t added;
    } done[] = {{{.struct_size = sizeof *done}, 7}, {{0}, 7}};
    requests[0].known.struct_size = requests[1].known.struct_size = sizeof *requests;
    REFUSED(OBJRING_ERROR_VERSION, "request 1", objring_submit(queue, &requests->known, 2));
    requests[1].added = 0;
    OK(objring_submit(queue, &requests->known, 2));
    OK(objring_reap(queue, &done->known, 2, 2, OBJRING_FOREVER, &(size_t){0}));
    for (int i = 0; i < 2; i++) CHECK(done[i].known.status == OBJRING_ERROR_NOT_FOUND && !done[i].added);
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
}

TEST(host, without_a_gpu_its_memory_is_refused_and_the_libraries_say_why) {
    objring_client *client = unanswered_client();
    char text[8 * KIB];
    bool incomplete = true;
    CALL(OBJRING_ERROR_GPU, client, ON(OBJRING_GET, "k", .memory = OBJRING_GPU(0), .data = text, .length = 1));
    OK(objring_describe_libraries(text, sizeof text, &incomplete));
    CHECK(!incomplete && strstr(text, "verbs: ") && strstr(text, "CUDA: ") && strstr(text, "absent"));
    EXPECT(OBJRING_ERROR_BUFFER_TOO_SMALL, objring_describe_libraries(text, strlen(text), &incomplete));
    OK(objring_client_free(client));
}
