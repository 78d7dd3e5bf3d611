// What get-object and put-object share: hipObject's arguments, a client that speaks only RDMA, and the verdict.

#include "arguments.h"
#include <inttypes.h>
#include <objring.h>
#include <stdio.h>
#include <string.h>

struct setup {
    const char *verb;
    objring_client *client;
    // The server, under --live.
    const char *url;
    // Its bucket, key, data, length and buffer are set.
    objring_request request;
};

static void usage(const char *program, FILE *stream, int exit_status) {
    fprintf(stream,
            "Moves one object by RDMA, unsigned. HIPOBJ_NIC_HINT picks the NIC.\n\n"
            "Usage: %s <size-bytes> [--live URL [bucket] [object]]\n\n"
            "The bucket is `test` and the object `object` by default. Without --live, nothing is contacted.\n",
            program);
    exit(exit_status);
}

static void fail(struct setup *setup, const char *what, const char *why) {
    fprintf(stderr, "%s failed: %s%s\n", setup->verb, what, why);
    // A failed upload is aborted in the background, which this waits for.
    objring_client_free(setup->client);
    exit(1);
}

static void check(struct setup *setup, objring_status status) {
    if (status) fail(setup, "", objring_last_error());
}

static void parse_arguments(struct setup *setup, int argc, char **argv) {
    const char *live[] = {NULL, "test", "object"};
    uint64_t size = 0;
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h")) {
            usage(argv[0], stdout, 0);
        } else if (!live[0] && !strncmp(argv[i], "--live=", strlen("--live="))) {
            live[0] = argv[i] + strlen("--live=");
        } else if (!live[0] && !strcmp(argv[i], "--live")) {
            for (int given = 0; given < 3 && i + 1 < argc && argv[i + 1][0] != '-'; given++) live[given] = argv[++i];
            if (!live[0]) usage(argv[0], stderr, 2);
        } else if (size || !parse_number(argv[i], &size) || !size) {
            usage(argv[0], stderr, 2);
        }
    }
    if (!size) usage(argv[0], stderr, 2);
    setup->url = live[0];
    setup->request.bucket = live[1];
    setup->request.key = live[2];
    setup->request.length = size;
}

// GPU 0, if it gives a byte. A want of room for the real buffer is then an error, and no reason to use the host.
static uint32_t choose_memory(objring_client *client) {
    void *data;
    objring_buffer *trial;
    if (objring_buffer_allocate(client, OBJRING_GPU(0), 1, &data, &trial)) {
        fprintf(stderr, "no GPU, so using host memory: %s\n", objring_last_error());
        return OBJRING_HOST;
    }
    objring_buffer_free(trial);
    return OBJRING_GPU(0);
}

static struct setup start(const char *verb, int argc, char **argv) {
    struct setup setup = {verb, NULL, NULL, OBJRING_REQUEST_INIT};
    objring_request *request = &setup.request;
    parse_arguments(&setup, argc, argv);
    check(&setup, OBJRING_CHECK_VERSION());

    // Without --live the endpoint only stands in, and is never contacted.
    const objring_pair settings[] = {
        {"endpoint-url", setup.url ? setup.url : "http://127.0.0.1:9000"},
        {"no-sign-request", "true"},
        {"transport", "rdma"},
    };
    objring_status status = objring_client_new(settings, sizeof settings / sizeof *settings, &setup.client);
    if (status) fail(&setup, status == OBJRING_ERROR_RDMA ? "no RDMA device: " : "", objring_last_error());

    uint32_t memory = choose_memory(setup.client);
    check(&setup, objring_buffer_allocate(setup.client, memory, request->length, &request->data, &request->buffer));
    return setup;
}

// Goes as far as a transfer can without a server, and then takes the reply of one that has no RDMA.
static void rehearse(struct setup *setup) {
    char token[256];
    check(setup, objring_sample_rdma_token(setup->client, setup->request.buffer, token, sizeof token));
    printf("would send RDMA token %s\n", token);
    fail(setup, "without --live the reply is taken to be 501: ", "the server declines RDMA");
}

// Runs the request, and gives the exit status.
static int transfer(struct setup *setup, objring_operation operation) {
    if (!setup->url) rehearse(setup);
    objring_completion done = OBJRING_COMPLETION_INIT;
    setup->request.operation = operation;
    check(setup, objring_call(setup->client, &setup->request, &done));

    bool succeeded = done.bytes > 0 && done.rdma_bytes == done.bytes;
    if (succeeded) {
        printf("%s succeeded: %" PRIu64 " bytes by %s (%s%s)\n", setup->verb, done.bytes, done.transport,
               *done.gpu_path ? "GPU memory, " : "host memory", done.gpu_path);
    } else {
        fprintf(stderr, "%s failed: RDMA carried %" PRIu64 " of %" PRIu64 " bytes\n", setup->verb, done.rdma_bytes,
                done.bytes);
    }
    objring_buffer_free(setup->request.buffer);
    objring_client_free(setup->client);
    return !succeeded;
}
