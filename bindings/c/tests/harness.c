#include "harness.h"
#include <arpa/inet.h>
#include <stdarg.h>

enum { TESTS_MAX = 128, SETTINGS_MAX = 16, TEST_MAX_SECONDS = 300 };

static struct {
    const char *group, *name;
    void (*run)(void);
} tests[TESTS_MAX];
static size_t test_count;

int main(int argc, char **argv) {
    CHECK(argc > 1 && getenv("AWS_ENDPOINT_URL"));
    for (int i = 1; i < argc; i++) {
        size_t ran = 0;
        for (size_t at = 0; at < test_count; at++) {
            if (strcmp(argv[i], tests[at].group) && strcmp(argv[i], tests[at].name)) continue;
            fprintf(stderr, "%s: %s\n", tests[at].group, tests[at].name);
            alarm(TEST_MAX_SECONDS);
            tests[at].run();
            ran++;
        }
        if (!ran) fail(__FILE__, __LINE__, "there is no group or test %s", argv[i]);
        fprintf(stderr, "%s: %zu passed\n", argv[i], ran);
    }
}

void add_test(const char *group, const char *name, void (*run)(void)) {
    CHECK(test_count < TESTS_MAX);
    tests[test_count++] = (__typeof__(*tests)){group, name, run};
}

void fail(const char *file, int line, const char *format, ...) {
    va_list values;
    va_start(values, format);
    fprintf(stderr, "%s:%d: FAILED: ", file, line);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    _exit(1);
}

void expect(const char *file, int line, objring_status wanted, objring_status found, const char *words) {
    if (found == wanted && strstr(objring_last_error(), words)) return;
    fail(file, line, "%s, not %s \"%s\"; the last error: %s", objring_status_name(found), objring_status_name(wanted),
         words, objring_last_error());
}

objring_client *client_with(const char **settings) {
    objring_pair pairs[SETTINGS_MAX];
    size_t count = 0;
    for (; *settings; settings += 2) pairs[count++] = (objring_pair){settings[0], settings[1]};
    objring_client *client;
    OK(objring_client_new(count ? pairs : NULL, count, &client));
    return client;
}

objring_client *unanswered_client(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(!bind(listener, &address, length) && !listen(listener, 1024) && !getsockname(listener, &address, &length));
    char url[64];
    snprintf(url, sizeof url, "http://127.0.0.1:%d", ntohs(address.sin_port));
    return CLIENT("endpoint-url", url, "stall-timeout", "10m");
}

objring_queue *queue_of(objring_client *client, size_t capacity) {
    objring_queue *queue;
    OK(objring_queue_new(client, capacity, NULL, NULL, &queue));
    return queue;
}

objring_completion reap_one(objring_queue *queue) {
    objring_completion done = OBJRING_COMPLETION_INIT;
    size_t count;
    OK(objring_reap(queue, &done, 1, 1, OBJRING_FOREVER, &count));
    CHECK(count == 1);
    return done;
}

objring_completion call_expecting(const char *file, int line, objring_status status, objring_client *client,
                                  objring_request request) {
    objring_completion done;
    memset(&done, 0x7f, sizeof done);
    done.struct_size = sizeof done;
    expect(file, line, status, objring_call(client, &request, &done), "");
    if (done.status != status || done.tag != request.tag) fail(file, line, "the completion differs from the call");
    return done;
}

unsigned char *content(unsigned seed, size_t length) {
    unsigned char *bytes = malloc(length + 1);
    for (size_t at = 0; at < length; at++) bytes[at] = ((at + 1) * 0x9e3779b97f4a7c15 >> 56) + seed;
    return bytes;
}

unsigned char *store(objring_client *client, const char *key, unsigned seed, size_t length) {
    unsigned char *bytes = content(seed, length);
    OK(objring_put(client, "test", key, bytes, length, NULL));
    return bytes;
}

void check_stored(objring_client *client, const char *key, const void *bytes, size_t length) {
    void *found = calloc(length + 1, 1);
    CHECK(CALL(OBJRING_OK, client, ON(OBJRING_GET, key, .data = found, .length = length + 1)).bytes == length);
    CHECK(!memcmp(found, bytes, length));
    free(found);
}
