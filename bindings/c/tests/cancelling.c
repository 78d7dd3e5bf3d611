// Threads submit, cancel at random and reap on one queue, and give up each request's memory at its completion.
//
// AddressSanitizer sees a use of freed memory by the C library and, in a sanitized build, by objring. It cannot see the
// kernel's or a NIC's. So there is a second form, which paints the memory in place of freeing it, and looks again
// later.
#include "device.h"

enum { THREADS = 4, IN_FLIGHT = 12, PAINT = 0xa5 };
enum fate { FREED, PAINTED, FREED_ON_GPU };

struct job {
    objring_operation operation;
    unsigned char *data;
    size_t length;
    objring_buffer *buffer;
    atomic_int completions;
};

static struct {
    objring_client *client;
    objring_queue *queue;
    enum fate fate;
    unsigned char *bytes;
    size_t length, job_count;
    struct job *jobs;
    atomic_size_t next_job, completed, succeeded, cancelled;
    atomic_uint seed;
} run;

static void finish(const objring_completion *done) {
    struct job *job = &run.jobs[done->tag];
    CHECK(++job->completions == 1 && !done->memory_retained);
    if (done->status == OBJRING_OK) {
        CHECK(done->bytes == job->length);
        CHECK(run.fate == FREED_ON_GPU ? device_holds(job->data, run.bytes, job->length)
                                       : !memcmp(job->data, run.bytes, job->length));
        run.succeeded++;
    } else if (done->status == OBJRING_ERROR_CANCELLED) {
        run.cancelled++;
    } else {
        fail(__FILE__, __LINE__, "%s", done->message);
    }
    OK(objring_buffer_free(job->buffer));
    if (run.fate == FREED) free(job->data);
    if (run.fate == PAINTED) memset(job->data, PAINT, job->length);
    if (run.fate == FREED_ON_GPU) device_free(job->data);
    run.completed++;
}

static void reap_some(int timeout_ms) {
    objring_completion done[4] = {OBJRING_COMPLETION_INIT};
    size_t count;
    objring_status status = objring_reap(run.queue, done, 1, COUNT(done), timeout_ms, &count);
    CHECK(status == OBJRING_OK || status == OBJRING_ERROR_CLOSED);
    for (size_t i = 0; i < count; i++) finish(&done[i]);
}

// A third are spared, so that some succeed however slow the server is.
static void cancel(uint64_t tag) {
    if (tag % 3 == 0) return;
    objring_status status = objring_cancel(run.queue, tag);
    CHECK(status == OBJRING_OK || status == OBJRING_ERROR_NOT_FOUND);
}

static void submit(size_t tag, unsigned *seed) {
    struct job *job = &run.jobs[tag];
    objring_operation operations[] = {OBJRING_GET_RANGE, OBJRING_GET_RANGE, OBJRING_GET_SCATTER, OBJRING_PUT};
    job->operation = operations[rand_r(seed) % COUNT(operations)];
    job->length = 2 + rand_r(seed) % ((run.length - 2) >> rand_r(seed) % 6);
    bool puts = job->operation == OBJRING_PUT;
    uint32_t memory = run.fate == FREED_ON_GPU ? OBJRING_GPU(0) : OBJRING_HOST;
    job->data = memory ? (void *)device_allocate(puts ? run.bytes : NULL, job->length) : malloc(job->length);
    if (puts && !memory) memcpy(job->data, run.bytes, job->length);
    if (rand_r(seed) % 2) OK(objring_buffer_register(run.client, memory, job->data, job->length, &job->buffer));

    char key[32];
    snprintf(key, sizeof key, puts ? "cancel/%zu" : "cancel/source", tag % 16);
    size_t half = job->length / 2;
    objring_slice slices[] = {{half, job->data + half, job->length - half}, {0, job->data, half}};
    objring_request request = ON(job->operation, key, .tag = tag, .memory = memory, .buffer = job->buffer);
    if (job->operation == OBJRING_GET_SCATTER) {
        request.slices = slices, request.slice_count = COUNT(slices);
    } else {
        request.data = job->data, request.length = job->length;
    }
    objring_status status;
    while ((status = objring_submit(run.queue, &request, 1)) == OBJRING_ERROR_QUEUE_FULL) reap_some(5);
    OK(status);
}

static void *work(void *unused) {
    unsigned seed = run.seed++;
    for (size_t tag; (tag = run.next_job++) < run.job_count;) {
        submit(tag, &seed);
        reap_some(rand_r(&seed) % 3);
        if (rand_r(&seed) % 4 == 0) cancel(tag);
        // One of the latest, which may be at any stage, or over.
        cancel(run.next_job - rand_r(&seed) % (2 * IN_FLIGHT));
    }
    return unused;
}

static void cancel_at_random(objring_client *client, enum fate fate, size_t length, size_t job_count) {
    job_count *= atoi(getenv("OBJRING_ROUNDS") ?: "1");
    run = (__typeof__(run)){.client = client, .queue = queue_of(client, IN_FLIGHT), .fate = fate, .length = length};
    run.job_count = job_count, run.jobs = calloc(job_count, sizeof *run.jobs);
    run.bytes = store(client, "cancel/source", 14, length);
    run.seed = getenv("OBJRING_SEED") ? atoi(getenv("OBJRING_SEED")) : getpid();
    fprintf(stderr, "  OBJRING_SEED=%u:", run.seed);

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    OK(objring_queue_close(run.queue));
    while (run.completed < job_count) reap_some(OBJRING_FOREVER);
    OK(objring_queue_free(run.queue));
    OK(objring_client_free(client));

    fprintf(stderr, " %zu succeeded, %zu cancelled\n", run.succeeded, run.cancelled);
    CHECK(run.completed == job_count && run.succeeded && run.cancelled);
    for (size_t tag = 0; fate == PAINTED && tag < job_count; tag++) {
        struct job *job = &run.jobs[tag];
        CHECK(job->data[0] == PAINT && !memcmp(job->data, job->data + 1, job->length - 1));
        free(job->data);
    }
    free(run.jobs), free(run.bytes);
}

TEST(cancel, memory_is_freed_at_each_completion) {
    cancel_at_random(CLIENT("threads", "2"), FREED, 2 * MIB, 400);
    cancel_at_random(CLIENT("threads", "2", "driver", "epoll"), FREED, 2 * MIB, 400);
}

TEST(cancel, transfers_in_parts_are_freed_at_each_completion) {
    cancel_at_random(CLIENT("threads", "2", "part-size", "5M"), FREED, 16 * MIB, 60);
}

TEST(cancel, the_kernel_writes_nothing_after_a_completion) {
    cancel_at_random(CLIENT("threads", "2"), PAINTED, MIB, 400);
}

TEST(gpu, device_memory_is_freed_at_each_completion) {
    cancel_at_random(CLIENT("threads", "2"), FREED_ON_GPU, 2 * MIB, 200);
    check_device_was_not_misused();
}

TEST(rdma, the_nic_writes_nothing_after_a_completion) {
    cancel_at_random(CLIENT("transport", "rdma", "rdma-device", "rxe0"), PAINTED, 128 * KIB, 40);
}
