// The C tests are one program, which runs the groups or tests that its arguments name. scripts/c-check builds it.
// The server is at AWS_ENDPOINT_URL, and has the bucket "test".
#pragma once
#define _GNU_SOURCE
#include <objring.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEST(group, name) \
    static void name(void); \
    __attribute__((constructor)) static void add_##name(void) { add_test(#group, #name, name); } \
    static void name(void)
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, "%s", #condition))
#define EXPECT(status, call) expect(__FILE__, __LINE__, status, call, "")
#define OK(call) EXPECT(OBJRING_OK, call)
// The status, and a message that names the cause.
#define REFUSED(status, words, call) expect(__FILE__, __LINE__, status, call, words)
#define INVALID(words, call) REFUSED(OBJRING_ERROR_INVALID_ARGUMENT, words, call)
#define COUNT(array) (sizeof(array) / sizeof *(array))
// A client, from names and values.
#define CLIENT(...) client_with((const char *[]){__VA_ARGS__ __VA_OPT__(, ) NULL})
#define REQUEST(kind, ...) \
    (objring_request) { .struct_size = sizeof(objring_request), .operation = kind, __VA_ARGS__ }
#define ON(kind, object, ...) REQUEST(kind, .bucket = "test", .key = object, __VA_ARGS__)

enum { KIB = 1 << 10, MIB = 1 << 20 };

void add_test(const char *group, const char *name, void (*run)(void));
__attribute__((format(printf, 3, 4))) _Noreturn void fail(const char *file, int line, const char *format, ...);
void expect(const char *file, int line, objring_status wanted, objring_status found, const char *words);

objring_client *client_with(const char **settings);
// A client of a server that takes connections and never answers, so that its requests run until they are stopped.
objring_client *unanswered_client(void);
objring_queue *queue_of(objring_client *client, size_t capacity);
objring_completion reap_one(objring_queue *queue);
// Runs a request that must end with `status`.
#define CALL(status, client, request) call_expecting(__FILE__, __LINE__, status, client, request)
objring_completion call_expecting(const char *file, int line, objring_status, objring_client *, objring_request);

// Bytes that depend on their seed and offset, to be freed.
unsigned char *content(unsigned seed, size_t length);
// Stores such bytes, and gives them.
unsigned char *store(objring_client *client, const char *key, unsigned seed, size_t length);
void check_stored(objring_client *client, const char *key, const void *bytes, size_t length);
