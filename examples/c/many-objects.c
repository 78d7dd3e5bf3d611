// Reads objects through a queue, as `objring bench get --no-setup` does, and prints what that cost as a line of JSON.
//
//   many-objects ENDPOINT BUCKET PREFIX OBJECTS SIZE REQUESTS CONCURRENCY
//
// The keys are PREFIX followed by 0, 1, 2 and so on, taken in turn until REQUESTS objects have been read. Each must
// have SIZE bytes. CONCURRENCY buffers are kept busy, and an object of over 8 MiB is read as ranges of that size.

#define _POSIX_C_SOURCE 200809L
#include "arguments.h"
#include <inttypes.h>
#include <objring.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { PIECE_MAX_BYTES = 8 << 20, PAGE_BYTES = 4096, KEY_MAX_BYTES = 1024, DIGITS_MAX = 20 };

struct workload {
    const char *endpoint, *bucket, *prefix;
    uint64_t objects, size, requests, concurrency;
    uint64_t piece_bytes, pieces_per_object;
};

// A buffer, and what is being read into it. Its index is the request's tag.
struct slot {
    char *data, *key;
    uint64_t length;
};

static void check(objring_status status) {
    if (!status) return;
    fprintf(stderr, "many-objects: %s\n", objring_last_error());
    exit(1);
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (memory) return memory;
    perror("many-objects");
    exit(1);
}

static uint64_t min(uint64_t a, uint64_t b) { return a < b ? a : b; }

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// getrusage would not do: its peak survives exec, and so can be the parent's.
static uint64_t peak_rss_bytes(void) {
    uint64_t kibibytes = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %" SCNu64, &kibibytes);
    if (status) fclose(status);
    return kibibytes << 10;
}

static struct workload parse_arguments(int argc, char **argv) {
    struct workload work;
    if (argc != 8 || !parse_number(argv[4], &work.objects) || !parse_number(argv[5], &work.size) ||
        !parse_number(argv[6], &work.requests) || !parse_number(argv[7], &work.concurrency) || !work.objects ||
        !work.requests || !work.concurrency || work.size > UINT64_MAX / work.requests ||
        strlen(argv[3]) > KEY_MAX_BYTES) {
        fputs("Usage: many-objects ENDPOINT BUCKET PREFIX OBJECTS SIZE REQUESTS CONCURRENCY\n"
              "The last four are whole numbers, and only SIZE, which is in bytes, may be 0.\n",
              stderr);
        exit(2);
    }
    work.endpoint = argv[1];
    work.bucket = argv[2];
    work.prefix = argv[3];
    work.piece_bytes = min(work.size, PIECE_MAX_BYTES);
    work.pieces_per_object = work.size ? (work.size - 1) / work.piece_bytes + 1 : 1;
    work.concurrency = min(work.concurrency, work.requests * work.pieces_per_object);
    return work;
}

// Page-aligned, since the kernel copies faster into that, and touched, as memory in use would have been.
static struct slot *make_slots(const struct workload *work, objring_client *client, objring_buffer **buffer) {
    size_t stride = (work->piece_bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    size_t length = stride ? stride * work->concurrency : 1;
    void *memory;
    check(objring_buffer_allocate(client, OBJRING_HOST, length, &memory, buffer));
    memset(memory, 0xff, length);

    struct slot *slots = (struct slot *)allocate(work->concurrency, sizeof *slots);
    for (size_t i = 0; i < work->concurrency; i++) {
        slots[i].data = (char *)memory + i * stride;
        slots[i].key = strcpy((char *)allocate(strlen(work->prefix) + DIGITS_MAX + 1, 1), work->prefix);
    }
    return slots;
}

static objring_request request_for(const struct workload *work, uint64_t piece, struct slot *slots, uint64_t tag) {
    struct slot *slot = &slots[tag];
    uint64_t object = piece / work->pieces_per_object % work->objects;
    snprintf(slot->key + strlen(work->prefix), DIGITS_MAX + 1, "%" PRIu64, object);

    objring_request request = OBJRING_REQUEST_INIT;
    request.tag = tag;
    request.operation = work->pieces_per_object > 1 ? OBJRING_GET_RANGE : OBJRING_GET;
    request.bucket = work->bucket;
    request.key = slot->key;
    request.data = slot->data;
    request.offset = piece % work->pieces_per_object * work->piece_bytes;
    request.length = slot->length = min(work->piece_bytes, work->size - request.offset);
    return request;
}

static bool is_as_expected(const struct workload *work, const struct slot *slot, const objring_completion *done) {
    if (done->status) {
        fprintf(stderr, "many-objects: %s\n", done->message);
    } else if (done->object_size != work->size || done->bytes != slot->length) {
        fprintf(stderr, "many-objects: %s has %" PRIu64 " bytes, not %" PRIu64 "\n", slot->key, done->object_size,
                work->size);
    } else {
        return true;
    }
    return false;
}

// Each buffer that comes back is submitted again at once, together with those that came with it.
static bool read_all(const struct workload *work, objring_queue *queue, struct slot *slots, objring_buffer *buffer,
                     uint64_t *bytes) {
    objring_request *batch = (objring_request *)allocate(work->concurrency, sizeof *batch);
    objring_completion *done = (objring_completion *)allocate(work->concurrency, sizeof *done);
    done->struct_size = sizeof *done;
    // To be woken for each completion would cost more CPU than a small request does.
    size_t least = (work->concurrency + 7) / 8, free_slots = work->concurrency;
    for (size_t i = 0; i < free_slots; i++) done[i].tag = i;

    bool ok = true;
    uint64_t pieces = work->requests * work->pieces_per_object;
    for (uint64_t submitted = 0, reaped = 0; ok && reaped < pieces; reaped += free_slots) {
        size_t count = min(free_slots, pieces - submitted);
        for (size_t i = 0; i < count; i++) {
            batch[i] = request_for(work, submitted++, slots, done[i].tag);
            batch[i].buffer = buffer;
        }
        check(objring_submit(queue, batch, count));
        check(objring_reap(queue, done, least, work->concurrency, OBJRING_FOREVER, &free_slots));
        for (size_t i = 0; ok && i < free_slots; i++) {
            ok = is_as_expected(work, &slots[done[i].tag], &done[i]);
            *bytes += done[i].bytes;
        }
    }
    free(batch);
    free(done);
    return ok;
}

int main(int argc, char **argv) {
    struct workload work = parse_arguments(argc, argv);
    const objring_pair endpoint = {"endpoint-url", work.endpoint};
    objring_client *client;
    objring_queue *queue;
    objring_buffer *buffer;
    check(OBJRING_CHECK_VERSION());
    check(objring_client_new(&endpoint, 1, &client));
    check(objring_queue_new(client, work.concurrency, NULL, NULL, &queue));
    struct slot *slots = make_slots(&work, client, &buffer);

    uint64_t bytes = 0;
    double start = seconds(CLOCK_MONOTONIC), cpu_start = seconds(CLOCK_PROCESS_CPUTIME_ID);
    bool ok = read_all(&work, queue, slots, buffer, &bytes);
    double time = seconds(CLOCK_MONOTONIC) - start, cpu_time = seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_start;
    if (ok) {
        printf("{\"requests\":%" PRIu64 ",\"bytes\":%" PRIu64 ",\"seconds\":%.6f,\"cpu_seconds\":%.6f,"
               "\"peak_rss_bytes\":%" PRIu64 "}\n",
               work.requests, bytes, time, cpu_time, peak_rss_bytes());
    }

    // The queue goes first, since it waits for the requests that are still using the buffer.
    check(objring_queue_free(queue));
    check(objring_buffer_free(buffer));
    check(objring_client_free(client));
    for (size_t i = 0; i < work.concurrency; i++) free(slots[i].key);
    free(slots);
    return !ok;
}
