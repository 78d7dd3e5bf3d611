// Submitting and reaping, and the ends of requests and handles.
#include "harness.h"
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static bool is_readable(int descriptor, int timeout_ms) {
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, timeout_ms) == 1;
}

static void submit_heads(objring_queue *queue, uint64_t count) {
    for (uint64_t tag = 0; tag < count; tag++) OK(objring_submit(queue, &ON(OBJRING_HEAD, "k", .tag = tag), 1));
}

TEST(host, a_batch_on_several_rings_gives_each_tag_its_own_bytes_once) {
    enum { BATCH = 50 };
    objring_client *client = CLIENT("threads", "3");
    objring_queue *queue = queue_of(client, BATCH);
    unsigned char *bytes = store(client, "batch", 5, 1000), found[BATCH][10];
    objring_request requests[BATCH];
    for (size_t i = 0; i < BATCH; i++) {
        requests[i] = ON(OBJRING_GET_RANGE, "batch", .tag = ~i, .data = found[i], .length = 10, .offset = 13 * i);
    }
    OK(objring_submit(queue, requests, BATCH));
    memset(requests, 0xff, sizeof requests);

    static objring_completion done[2 * BATCH] = {OBJRING_COMPLETION_INIT, [20] = OBJRING_COMPLETION_INIT};
    size_t count;
    OK(objring_reap(queue, done, 20, 20, OBJRING_FOREVER, &count));
    CHECK(count == 20);
    // It asks for more than will come.
    OK(objring_reap(queue, done + 20, BATCH, BATCH, OBJRING_FOREVER, &count));
    CHECK(count == BATCH - 20);
    uint64_t seen = 0;
    for (size_t i = 0; i < BATCH; i++) {
        uint64_t index = ~done[i].tag;
        CHECK(!done[i].status && index < BATCH && !memcmp(found[index], bytes + 13 * index, 10));
        seen |= 1ull << index;
    }
    CHECK(seen == (1ull << BATCH) - 1);
    free(bytes);
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
}

TEST(host, a_batch_is_taken_whole_or_not_at_all) {
    objring_client *client = unanswered_client();
    objring_queue *queue = queue_of(client, 3);
    objring_request requests[] = {ON(OBJRING_HEAD, "k"), ON(OBJRING_HEAD, "k"), ON(OBJRING_HEAD, NULL),
                                  ON(OBJRING_HEAD, "k")};
    INVALID("request 2: key is null", objring_submit(queue, requests, 3));
    REFUSED(OBJRING_ERROR_LIMIT_EXCEEDED, "never fit", objring_submit(queue, requests, 4));
    OK(objring_submit(queue, NULL, 0));
    OK(objring_submit(queue, requests, 2));
    REFUSED(OBJRING_ERROR_QUEUE_FULL, "room for 1", objring_submit(queue, requests, 2));
    OK(objring_submit(queue, requests, 1));

    // All three have the tag. They take room until they are reaped.
    int descriptor;
    OK(objring_queue_descriptor(queue, &descriptor));
    OK(objring_cancel(queue, 0));
    CHECK(is_readable(descriptor, -1));
    EXPECT(OBJRING_ERROR_QUEUE_FULL, objring_submit(queue, requests, 1));
    for (int i = 0; i < 3; i++) EXPECT(OBJRING_ERROR_CANCELLED, reap_one(queue).status);
    OK(objring_submit(queue, requests, 2));
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
}

TEST(host, a_cancel_or_a_deadline_ends_only_its_own_request) {
    objring_client *client = unanswered_client();
    objring_queue *queue = queue_of(client, 8);
    objring_completion done = OBJRING_COMPLETION_INIT;
    size_t count = 99;
    submit_heads(queue, 3);
    OK(objring_cancel(queue, 1));
    done = reap_one(queue);
    CHECK(done.tag == 1 && done.status == OBJRING_ERROR_CANCELLED);
    EXPECT(OBJRING_ERROR_NOT_FOUND, objring_cancel(queue, 1));

    OK(objring_submit(queue, &ON(OBJRING_GET, "k", .tag = 7, .timeout_ms = 20), 1));
    done = reap_one(queue);
    CHECK(done.tag == 7 && done.status == OBJRING_ERROR_TIMED_OUT);
    OK(objring_reap(queue, &done, 1, 1, 50, &count));
    CHECK(count == 0);
    OK(objring_reap(queue, &done, 0, 1, OBJRING_FOREVER, &count));
    CHECK(count == 0);
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
}

TEST(host, the_descriptor_is_readable_exactly_while_there_is_something_to_reap) {
    objring_client *client = unanswered_client();
    objring_queue *queue = queue_of(client, 8);
    int descriptor, again;
    OK(objring_queue_descriptor(queue, &descriptor));
    OK(objring_queue_descriptor(queue, &again));
    submit_heads(queue, 2);
    CHECK(again == descriptor && !is_readable(descriptor, 50));
    OK(objring_cancel(queue, 1));
    CHECK(is_readable(descriptor, -1) && reap_one(queue).tag == 1 && !is_readable(descriptor, 0));
    OK(objring_queue_close(queue));
    CHECK(is_readable(descriptor, -1) && reap_one(queue).tag == 0 && is_readable(descriptor, 0));
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
}

static atomic_int reaped[64];

static void *reap_until_closed(void *queue) {
    objring_completion done[4] = {OBJRING_COMPLETION_INIT};
    size_t count;
    objring_status status;
    while (!(status = objring_reap(queue, done, 3, COUNT(done), OBJRING_FOREVER, &count))) {
        for (size_t i = 0; i < count; i++) reaped[done[i].tag] += done[i].status == OBJRING_ERROR_CANCELLED ? 1 : 100;
    }
    CHECK(status == OBJRING_ERROR_CLOSED && count == 0);
    return NULL;
}

TEST(host, a_close_completes_each_request_once_and_then_ends_every_reaper) {
    objring_client *client = unanswered_client();
    objring_queue *queue = queue_of(client, COUNT(reaped) + 1);
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT(threads); i++) pthread_create(&threads[i], NULL, reap_until_closed, queue);
    submit_heads(queue, COUNT(reaped));
    OK(objring_queue_close(queue));
    OK(objring_queue_close(queue));
    EXPECT(OBJRING_ERROR_CLOSED, objring_submit(queue, &ON(OBJRING_HEAD, "k"), 1));
    for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
    for (size_t tag = 0; tag < COUNT(reaped); tag++) CHECK(reaped[tag] == 1);
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
}

TEST(host, a_queue_outlives_its_client_and_completes_as_cancelled) {
    objring_client *client = unanswered_client();
    objring_queue *queue = queue_of(client, 8);
    submit_heads(queue, 4);
    OK(objring_client_free(client));
    submit_heads(queue, 1);
    for (int i = 0; i < 5; i++) EXPECT(OBJRING_ERROR_CANCELLED, reap_one(queue).status);
    OK(objring_queue_free(queue));
}

TEST(host, a_buffer_in_use_is_not_freed_and_a_freed_queue_has_let_go_of_it) {
    objring_client *client = unanswered_client();
    objring_queue *queue = queue_of(client, 8);
    objring_buffer *buffer;
    void *data;
    OK(objring_buffer_allocate(client, OBJRING_HOST, 100, &data, &buffer));
    CHECK((uintptr_t)data % 4096 == 0);
    OK(objring_submit(queue, &ON(OBJRING_GET, "k", .data = data, .length = 100, .buffer = buffer), 1));
    EXPECT(OBJRING_ERROR_BUSY, objring_buffer_free(buffer));
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
    OK(objring_buffer_free(buffer));
}

TEST(host, a_listing_takes_one_request_at_a_time_and_may_be_freed_under_it) {
    objring_client *client = unanswered_client();
    objring_queue *queue = queue_of(client, 8);
    objring_listing *listing;
    objring_entry entry = OBJRING_ENTRY_INIT;
    OK(objring_listing_new(client, "test", NULL, NULL, NULL, &listing));
    objring_request twice[] = {REQUEST(OBJRING_LIST, .listing = listing), REQUEST(OBJRING_LIST, .listing = listing)};
    EXPECT(OBJRING_ERROR_BUSY, objring_submit(queue, twice, 2));
    OK(objring_submit(queue, twice, 1));
    EXPECT(OBJRING_ERROR_BUSY, objring_listing_entry(listing, 0, &entry));
    OK(objring_listing_free(listing));
    OK(objring_cancel(queue, 0));
    EXPECT(OBJRING_ERROR_CANCELLED, reap_one(queue).status);
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
}

struct chain {
    objring_client *client;
    objring_queue *queue;
    atomic_int calls;
};

static void go_on(const objring_completion *done, void *context) {
    struct chain *chain = context;
    char thread[16];
    prctl(PR_GET_NAME, thread);
    CHECK(!strcmp(thread, "objring-notify") && done->struct_size == sizeof *done);
    CHECK(done->status == OBJRING_OK && done->object_size == 3 && done->tag == (uint64_t)chain->calls);
    // On the client's one ring, this would never end.
    OK(objring_head(chain->client, "test", "chain", NULL));
    EXPECT(OBJRING_ERROR_BUSY, objring_queue_free(chain->queue));
    OK(done->tag < 4 ? objring_submit(chain->queue, &ON(OBJRING_HEAD, "chain", .tag = done->tag + 1), 1)
                     : objring_queue_close(chain->queue));
    chain->calls++;
}

TEST(host, a_callback_runs_off_the_rings_and_may_block_submit_and_close) {
    struct chain chain = {.client = CLIENT("threads", "1")};
    free(store(chain.client, "chain", 6, 3));
    OK(objring_queue_new(chain.client, 1, go_on, &chain, &chain.queue));
    objring_completion done = OBJRING_COMPLETION_INIT;
    INVALID("callback", objring_reap(chain.queue, &done, 1, 1, 0, &(size_t){0}));
    INVALID("callback", objring_queue_descriptor(chain.queue, &(int){0}));
    OK(objring_submit(chain.queue, &ON(OBJRING_HEAD, "chain"), 1));
    while (chain.calls < 5) usleep(1000);
    OK(objring_queue_free(chain.queue));
    OK(objring_client_free(chain.client));
}

static void count_slowly(const objring_completion *done, void *count) {
    usleep(1000);
    *(int *)count += done->status == OBJRING_ERROR_CANCELLED;
}

TEST(host, freeing_a_queue_delivers_every_completion_to_its_callback_first) {
    objring_client *client = unanswered_client();
    objring_queue *queue;
    int count = 0;
    OK(objring_queue_new(client, 20, count_slowly, &count, &queue));
    submit_heads(queue, 20);
    OK(objring_queue_free(queue));
    CHECK(count == 20);
    OK(objring_client_free(client));
}

// Not under AddressSanitizer, whose own locks do not survive a fork with threads.
TEST(fork, a_child_is_refused_every_inherited_handle_and_makes_its_own) {
    objring_client *client = CLIENT();
    objring_queue *queue = queue_of(client, 8), *other;
    objring_buffer *buffer;
    objring_listing *listing;
    objring_completion done = OBJRING_COMPLETION_INIT;
    unsigned char *bytes = store(client, "fork", 7, 100);
    int descriptor, exit_status;
    OK(objring_buffer_register(client, OBJRING_HOST, bytes, 100, &buffer));
    OK(objring_listing_new(client, "test", NULL, NULL, NULL, &listing));
    OK(objring_queue_descriptor(queue, &descriptor));
    OK(objring_submit(queue, &ON(OBJRING_HEAD, "fork"), 1));
    CHECK(is_readable(descriptor, -1));

    pid_t child = fork();
    if (!child) {
        alarm(60);
        objring_client *own = CLIENT();
        objring_status statuses[] = {
            objring_head(client, "test", "fork", NULL),
            objring_queue_new(client, 1, NULL, NULL, &other),
            objring_submit(queue, &ON(OBJRING_HEAD, "fork"), 1),
            objring_reap(queue, &done, 1, 1, OBJRING_FOREVER, &(size_t){0}),
            objring_cancel(queue, 0),
            objring_queue_close(queue),
            objring_call(own, &ON(OBJRING_PUT, "fork", .data = bytes, .length = 1, .buffer = buffer), NULL),
            objring_call(own, &REQUEST(OBJRING_LIST, .listing = listing), NULL),
            objring_listing_free(listing),
            objring_buffer_free(buffer),
            objring_queue_free(queue),
            objring_client_free(client),
        };
        for (size_t i = 0; i < COUNT(statuses); i++) REFUSED(OBJRING_ERROR_FORKED, "parent", statuses[i]);
        check_stored(own, "fork", bytes, 100);
        OK(objring_client_free(own));
        _exit(0);
    }
    CHECK(waitpid(child, &exit_status, 0) == child && exit_status == 0);
    CHECK(is_readable(descriptor, 0) && reap_one(queue).object_size == 100);
    check_stored(client, "fork", bytes, 100);
    OK(objring_listing_free(listing));
    OK(objring_buffer_free(buffer));
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
    free(bytes);
}
