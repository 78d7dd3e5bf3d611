// Real verbs, against a server that speaks rc-v2. GPU memory is a test double's, which the NIC can pin.
#include "device.h"

enum { LENGTH = 300 * KIB };

static objring_client *rdma_client(void) { return CLIENT("transport", "rdma", "rdma-device", "rxe0"); }

static long pinned_bytes(void) {
    long kibibytes = -1;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmPin: %ld", &kibibytes);
    fclose(status);
    return kibibytes * KIB;
}

static void move_by_rdma(objring_client *client, objring_request request, const char *gpu_path) {
    objring_completion done = CALL(OBJRING_OK, client, request);
    CHECK(done.bytes == request.length && done.rdma_bytes == done.bytes);
    CHECK(!strcmp(done.transport, "rdma-rc-v2") && !strcmp(done.gpu_path, gpu_path));
}

TEST(rdma, host_memory_stays_pinned_only_while_it_is_registered) {
    objring_client *client = rdma_client();
    unsigned char *bytes = content(12, LENGTH), *found = calloc(LENGTH, 1);
    move_by_rdma(client, ON(OBJRING_PUT, "host", .data = bytes, .length = LENGTH), "");
    move_by_rdma(client, ON(OBJRING_GET, "host", .data = found, .length = LENGTH), "");
    CHECK(!memcmp(found, bytes, LENGTH));

    long before = pinned_bytes();
    objring_buffer *buffer;
    OK(objring_buffer_register(client, OBJRING_HOST, memset(found, 0, LENGTH), LENGTH, &buffer));
    move_by_rdma(client, ON(OBJRING_GET, "host", .data = found, .length = LENGTH, .buffer = buffer), "");
    CHECK(!memcmp(found, bytes, LENGTH) && pinned_bytes() > before + LENGTH / 2);
    move_by_rdma(client, ON(OBJRING_GET_RANGE, "host", .data = found + 1, .length = KIB, .offset = 9, .buffer = buffer),
                 "");
    CHECK(!memcmp(found + 1, bytes + 9, KIB));
    OK(objring_buffer_free(buffer));
    CHECK(pinned_bytes() < before + LENGTH / 2);
    free(bytes), free(found);
    OK(objring_client_free(client));
}

TEST(rdma, device_memory_goes_straight_to_the_nic_and_is_unpinned_when_it_is_the_callers_again) {
    objring_client *client = rdma_client();
    unsigned char *bytes = content(13, LENGTH);
    char *source = device_allocate(bytes, LENGTH), *found = device_allocate(NULL, LENGTH);
    objring_request put = ON(OBJRING_PUT, "device", .data = source, .length = LENGTH, .memory = OBJRING_GPU(0));
    move_by_rdma(client, put, "region");
    long before = pinned_bytes();

    objring_buffer *buffer;
    OK(objring_buffer_register(client, OBJRING_GPU(0), found, LENGTH, &buffer));
    CHECK(pinned_bytes() > before + LENGTH / 2);
    move_by_rdma(client, ON(OBJRING_GET, "device", .data = found, .length = LENGTH, .buffer = buffer), "region");
    CHECK(device_holds(found, bytes, LENGTH));
    OK(objring_buffer_free(buffer));
    move_by_rdma(client, ON(OBJRING_GET, "device", .data = source, .length = LENGTH, .memory = OBJRING_GPU(0)),
                 "region");
    CHECK(pinned_bytes() < before + LENGTH / 2);
    device_free(source), device_free(found), free(bytes);
    OK(objring_client_free(client));
    check_device_was_not_misused();
}
