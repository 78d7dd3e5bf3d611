/* What the test doubles of libcuda and libamdhip64 share. The two vendors number these results alike. */
#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* GCC takes an atomic increment before a comma for a statement with no effect. */
#pragma GCC diagnostic ignored "-Wunused-value"

#define EXPORT __attribute__((visibility("default")))

enum {
    SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, DEINITIALIZED, NO_DEVICE = 100, INVALID_DEVICE, INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400, NOT_READY = 600, ILLEGAL_ADDRESS = 700, ALREADY_PINNED = 712, NOT_PINNED, NOT_SUPPORTED = 801,
    CAPTURING = 900,
};
enum { DEVICES_MAX = 16, PAGE = 4096, RELAXED = 2 };

/* A test finds each by its name. tests/support/gpu/mod.rs says what they mean. */
#define VARIABLES(X) \
    X(devices, 1) X(version, 0) X(capacity, 1L << 36) X(pinnable, 0) X(dmabuf, 1) X(latency_us, 200) X(copy_rate, 0) \
    X(stuck, 0) X(device_error, 0) X(faulty, -1) X(skip_callbacks, 0) X(capturing, 0) X(exit_us, 0) \
    X(synchronous_ranges, 0) X(context_flags, 0) \
    X(allocations, 0) X(allocated_bytes, 0) X(pinned_bytes, 0) X(pinned_peak, 0) X(streams, 0) X(contexts, 0) \
    X(copies_pending, 0) X(bytes_to_device, 0) X(bytes_to_host, 0) X(ring_calls, 0) X(forked_calls, 0) \
    X(spoilt_captures, 0) X(callback_calls, 0) X(unpinned_copies, 0) X(context_errors, 0) X(stray_copies, 0) \
    X(early_releases, 0) X(bad_handles, 0)
#define DECLARE(name, value) extern _Atomic long name;
VARIABLES(DECLARE)

/* Each kind of call. */
#define CALLS(X) \
    X(init) X(version) X(count) X(device) X(name) X(pci) X(retain) X(release) X(enter) \
    X(leave) X(current) X(alloc) X(free) X(pin) X(unpin) X(to_device) X(to_host) \
    X(stream_create) X(stream_destroy) X(callback) X(query) X(synchronize) X(error_name) \
    X(export) X(copy_now) X(attribute)
#define ENUMERATE(name) CALL_##name,
enum call { CALLS(ENUMERATE) CALL_KINDS };

#define TRY(result) do { int code = (result); if (code) return code; } while (0)
/* Counts the call, and fails or delays it as the test asked. */
#define BEGIN(name) TRY(begin(CALL_##name))
int begin(enum call call);

/* One lock for everything, and one condition for every change under it. */
extern pthread_mutex_t mutex;
extern pthread_cond_t changed;
static inline void unlock(pthread_mutex_t **held) { pthread_mutex_unlock(*held); }
#define LOCK __attribute__((cleanup(unlock))) pthread_mutex_t *held = (pthread_mutex_lock(&mutex), &mutex)

struct context { int device; long users; };
extern struct context primary[DEVICES_MAX];
extern _Thread_local bool in_callback;
extern _Atomic int initialized_by;

int initialize(void);
int exchange_capture_mode(int *mode);
int check_device(int device);
int describe(char *text, int len, const char *format, int device, int number);
const char *result_name(int code, bool cuda);

/* A device allocation or a pinned host range. `bytes` is where its contents really are. */
struct range { uintptr_t address; size_t len; char *bytes; struct context *context; long copies; bool synchronous; struct range *next; };
struct copy { struct range *device, *pinned; void *to; const void *from; size_t len; bool to_device; };

int allocate(struct context *context, uintptr_t *address, size_t len);
int release(uintptr_t address);
int pin(struct context *context, void *address, size_t len, unsigned flags);
int unpin(void *address);
int export_range(int *fd, uintptr_t address, size_t len, uint64_t *offset);
int set_attribute(const void *value, int attribute, uintptr_t address);
int copy_now(uintptr_t device, void *host, size_t len, bool to_device);
/* The next four need the lock. */
int plan_copy(struct copy *copy, struct context *context, uintptr_t device, void *host, size_t len, bool to_device);
void end_copy(struct copy *copy);
bool holds_memory(struct context *context);
void wait_while_stuck(int device);

struct stream;
typedef void callback_fn(struct stream *stream, int status, void *argument);
/* `current` is the calling thread's context. It picks the default stream, and must be that of any other. */
int stream_create(struct context *current, struct stream **made, unsigned flags);
int stream_destroy(struct context *current, struct stream *stream);
int stream_copy(struct context *current, struct stream *stream, uintptr_t device, void *host, size_t len, bool to_device);
int stream_callback(struct context *current, struct stream *stream, callback_fn *callback, void *argument, unsigned flags, bool tells);
int stream_status(struct context *current, struct stream *stream, bool waits);
struct context *stream_context(struct stream *stream, struct context *otherwise);
