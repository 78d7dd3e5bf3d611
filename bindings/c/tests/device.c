#include "device.h"
#include <dlfcn.h>

#define CALL_DRIVER(cuda, hip, parameters, ...) CHECK(!((int(*) parameters)driver(cuda, hip))(__VA_ARGS__))

static void *symbol(const char *name) {
    const char *path = getenv("OBJRING_CUDA_LIBRARY") ?: getenv("OBJRING_HIP_LIBRARY");
    void *library = dlopen(path, RTLD_NOW), *found = library ? dlsym(library, name) : NULL;
    return found ?: (fail(__FILE__, __LINE__, "%s", dlerror()), NULL);
}

// Under CUDA, each thread first enters the primary context.
static void *driver(const char *cuda, const char *hip) {
    static _Thread_local void *context;
    if (!getenv("OBJRING_CUDA_LIBRARY")) return symbol(hip);
    if (!context) {
        int device;
        CHECK(!((int (*)(unsigned))symbol("cuInit"))(0) && !((int (*)(int *, int))symbol("cuDeviceGet"))(&device, 0));
        CHECK(!((int (*)(void **, int))symbol("cuDevicePrimaryCtxRetain"))(&context, device));
        CHECK(!((int (*)(void *))symbol("cuCtxPushCurrent_v2"))(context));
    }
    return symbol(cuda);
}

char *device_allocate(const void *bytes, size_t length) {
    void *pointer;
    CALL_DRIVER("cuMemAlloc_v2", "hipMalloc", (void **, size_t), &pointer, length);
    if (bytes) CALL_DRIVER("cuMemcpyHtoD_v2", "hipMemcpyHtoD", (void *, const void *, size_t), pointer, bytes, length);
    return pointer;
}

void device_free(void *pointer) { CALL_DRIVER("cuMemFree_v2", "hipFree", (void *), pointer); }

bool device_holds(const void *pointer, const void *bytes, size_t length) {
    void *found = malloc(length);
    CALL_DRIVER("cuMemcpyDtoH_v2", "hipMemcpyDtoH", (void *, const void *, size_t), found, pointer, length);
    bool same = !memcmp(found, bytes, length);
    free(found);
    return same;
}

void *stream_create(void) {
    enum { NON_BLOCKING = 1 };
    void *stream;
    CALL_DRIVER("cuStreamCreate", "hipStreamCreateWithFlags", (void **, unsigned), &stream, NON_BLOCKING);
    return stream;
}

void stream_destroy(void *stream) { CALL_DRIVER("cuStreamDestroy_v2", "hipStreamDestroy", (void *), stream); }

void stream_write(void *stream, void *pointer, const void *bytes, size_t length) {
    CALL_DRIVER("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync", (void *, const void *, size_t, void *), pointer, bytes,
                length, stream);
}

void stream_call(void *stream, void (*function)(void *, int, void *), void *argument) {
    CALL_DRIVER("cuStreamAddCallback", "hipStreamAddCallback", (void *, void *, void *, unsigned), stream, function,
                argument, 0);
}

long device_counter(const char *name) { return ((long (*)(const char *))symbol("double_get"))(name); }

void device_switch(const char *name, long value) { ((void (*)(const char *, long))symbol("double_set"))(name, value); }

void check_device_was_not_misused(void) {
    const char *misuses[] = {"ring_calls",     "spoilt_captures", "callback_calls", "unpinned_copies",
                             "context_errors", "stray_copies",    "early_releases", "bad_handles"};
    for (size_t i = 0; i < COUNT(misuses); i++) {
        if (device_counter(misuses[i])) fail(__FILE__, __LINE__, "the GPU counted %s", misuses[i]);
    }
}
