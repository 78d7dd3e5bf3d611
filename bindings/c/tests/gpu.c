// The caller's device pointers and streams, on a test double.
#include "device.h"
#include <semaphore.h>

enum { LENGTH = 2 * MIB + 5 };

static void move_both_ways(objring_client *client, char *device, objring_request where) {
    unsigned char *bytes = store(client, "gpu", 9, LENGTH);
    objring_request request =
        ON(OBJRING_GET, "gpu", .data = device + 3, .length = LENGTH, .memory = where.memory, .buffer = where.buffer);
    objring_completion done = CALL(OBJRING_OK, client, request);
    CHECK(done.bytes == LENGTH && done.verified && !strcmp(done.gpu_path, "staged"));
    CHECK(device_holds(device, "\0\0\0", 3) && device_holds(device + 3, bytes, LENGTH));

    request.operation = OBJRING_PUT, request.data = device + 10, request.length = LENGTH - 7;
    CHECK(!strcmp(CALL(OBJRING_OK, client, request).gpu_path, "staged"));
    check_stored(client, "gpu", bytes + 7, LENGTH - 7);

    objring_slice slices[] = {{MIB, device, 100}, {0, device + 100, 50}};
    request.operation = OBJRING_GET_SCATTER, request.data = NULL, request.length = 0;
    request.slices = slices, request.slice_count = COUNT(slices);
    CHECK(CALL(OBJRING_OK, client, request).bytes == 150);
    CHECK(device_holds(device, bytes + 7 + MIB, 100) && device_holds(device + 100, bytes + 7, 50));
    free(bytes);
}

TEST(gpu, a_device_pointer_needs_no_registration) {
    objring_client *client = CLIENT();
    char *device = device_allocate(NULL, 3 + LENGTH);
    move_both_ways(client, device, (objring_request){.memory = OBJRING_GPU(0)});
    REFUSED(OBJRING_ERROR_GPU, "no GPU 5",
            objring_call(client, &ON(OBJRING_GET, "gpu", .memory = OBJRING_GPU(5)), NULL));
    device_free(device);
    OK(objring_client_free(client));
    check_device_was_not_misused();
}

TEST(gpu, a_registered_device_pointer_bounds_its_requests) {
    objring_client *client = CLIENT(), *direct_only = CLIENT("no-gpu-staging", "true");
    char *device = device_allocate(NULL, 3 + LENGTH);
    objring_buffer *buffer;
    REFUSED(OBJRING_ERROR_GPU, "staging", objring_buffer_register(direct_only, OBJRING_GPU(0), device, 8, &buffer));
    OK(objring_buffer_register(client, OBJRING_GPU(0), device, 3 + LENGTH, &buffer));
    move_both_ways(client, device, (objring_request){.buffer = buffer});
    INVALID(
        "not within",
        objring_call(client, &ON(OBJRING_GET, "gpu", .data = device + 4, .length = LENGTH, .buffer = buffer), NULL));
    OK(objring_buffer_free(buffer));
    device_free(device);
    OK(objring_client_free(client));
    OK(objring_client_free(direct_only));
    check_device_was_not_misused();
}

TEST(gpu, an_allocated_buffer_is_written_read_and_freed) {
    objring_client *client = CLIENT();
    objring_buffer *buffer;
    void *device;
    char text[4] = "";
    OK(objring_buffer_allocate(client, OBJRING_GPU(0), 100, &device, &buffer));
    OK(objring_buffer_write(buffer, 95, "hello", 5));
    OK(objring_buffer_read(buffer, 96, text, 3));
    CHECK(device_holds((char *)device + 95, "hello", 5) && !strcmp(text, "ell") && device_counter("allocations") == 1);
    OK(objring_buffer_free(buffer));
    while (device_counter("allocations")) usleep(1000);
    OK(objring_client_free(client));
    check_device_was_not_misused();
}

static void wait_at(void *stream, int status, void *gate) {
    (void)stream, (void)status;
    sem_wait(gate);
}

static bool completes_soon(objring_queue *queue) {
    objring_completion done = OBJRING_COMPLETION_INIT;
    size_t count;
    OK(objring_reap(queue, &done, 1, 1, 200, &count));
    return count;
}

TEST(gpu, an_upload_waits_for_its_stream_and_lets_go_of_it_before_it_completes) {
    objring_client *client = CLIENT();
    objring_queue *queue = queue_of(client, 1);
    char *device = device_allocate("stale", 5);
    void *stream = stream_create();
    sem_t gate;
    sem_init(&gate, 0, 0);
    objring_request put = ON(OBJRING_PUT, "produced", .data = device, .length = 5, .memory = OBJRING_GPU(0),
                             .stream = stream, .stream_gpu = OBJRING_GPU(0));
    stream_call(stream, wait_at, &gate);
    stream_write(stream, device, "fresh", 5);
    OK(objring_submit(queue, &put, 1));
    CHECK(!completes_soon(queue));
    sem_post(&gate);
    OK(reap_one(queue).status);
    check_stored(client, "produced", "fresh", 5);

    stream_call(stream, wait_at, &gate);
    long callbacks = device_counter("callback.calls");
    OK(objring_submit(queue, &put, 1));
    while (device_counter("callback.calls") == callbacks) usleep(1000);
    OK(objring_cancel(queue, 0));
    CHECK(!completes_soon(queue));
    sem_post(&gate);
    EXPECT(OBJRING_ERROR_CANCELLED, reap_one(queue).status);
    stream_destroy(stream);

    put.stream = NULL;
    CALL(OBJRING_OK, client, put);
    put.stream = (void *)2;
    INVALID("per-thread", objring_call(client, &put, NULL));
    device_free(device);
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
    check_device_was_not_misused();
}

TEST(gpu, a_cancel_completes_only_when_the_copies_have_ended) {
    objring_client *client = CLIENT();
    objring_queue *queue = queue_of(client, 1);
    free(store(client, "held", 10, KIB));
    objring_operation operations[] = {OBJRING_GET, OBJRING_PUT};
    for (size_t i = 0; i < COUNT(operations); i++) {
        char *device = device_allocate(NULL, KIB);
        device_switch("stuck", 1);
        OK(objring_submit(queue, &ON(operations[i], "held", .data = device, .length = KIB, .memory = OBJRING_GPU(0)),
                          1));
        while (!device_counter("copies_pending")) usleep(1000);
        OK(objring_cancel(queue, 0));
        CHECK(!completes_soon(queue));
        device_switch("stuck", 0);
        objring_completion done = reap_one(queue);
        CHECK(done.status == OBJRING_ERROR_CANCELLED && !done.memory_retained);
        device_free(device);
    }
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
    check_device_was_not_misused();
}

static void check_memory_is_retained(objring_operation operation) {
    objring_client *client = CLIENT();
    objring_queue *queue = queue_of(client, 1);
    free(store(client, "lost", 11, KIB));
    static objring_buffer *buffer;
    char *device = device_allocate(NULL, KIB);
    OK(objring_buffer_register(client, OBJRING_GPU(0), device, KIB, &buffer));
    // Nothing can then show that a copy has ended.
    enum { ILLEGAL_ADDRESS = 700 };
    device_switch("callback.error", ILLEGAL_ADDRESS);
    device_switch("synchronize.error", ILLEGAL_ADDRESS);
    OK(objring_submit(queue, &ON(operation, "lost", .data = device, .length = KIB, .buffer = buffer), 1));
    objring_completion done = reap_one(queue);
    CHECK(done.status == OBJRING_ERROR_GPU && done.memory_retained);
    EXPECT(OBJRING_ERROR_BUSY, objring_buffer_free(buffer));
}

// Each leaves the GPU unusable, and so needs a process of its own.
TEST(broken_gpu, a_get_says_when_its_memory_is_retained) { check_memory_is_retained(OBJRING_GET); }
TEST(broken_gpu, a_put_says_when_its_memory_is_retained) { check_memory_is_retained(OBJRING_PUT); }
