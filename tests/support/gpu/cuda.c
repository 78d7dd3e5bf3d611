/* Stands in for libcuda. Each thread has a stack of contexts, which starts empty. */
#include "core.h"
#include <stdlib.h>

enum { DEPTH = 8, DMA_BUF_FD = 1 };
/* A handle is not an ordinal, so that code which mixes them up fails. */
enum { FIRST_HANDLE = 100 };

static _Thread_local struct context *stack[DEPTH];
static _Thread_local int depth;

#define CURRENT stack[depth - 1]
#define READY(name) BEGIN(name); if (!initialized_by) return NOT_INITIALIZED
#define IN_CONTEXT(name) READY(name); if (!depth || !CURRENT->users) return context_errors++, INVALID_CONTEXT

EXPORT int cuInit(unsigned flags) { BEGIN(init); return flags ? INVALID_VALUE : initialize(); }
EXPORT int cuDriverGetVersion(int *found) { BEGIN(version); return *found = version ? version : 12040, SUCCESS; }
EXPORT int cuDeviceGetCount(int *count) { READY(count); return *count = devices, SUCCESS; }
EXPORT int cuDeviceGet(int *device, int index) { READY(device); return *device = FIRST_HANDLE + index, check_device(index); }

EXPORT int cuGetErrorName(int result, const char **name) {
    *name = NULL;
    BEGIN(error_name);
    return (*name = result_name(result, true)) ? SUCCESS : INVALID_VALUE;
}

EXPORT int cuDeviceGetName(char *name, int len, int device) {
    READY(name);
    return describe(name, len, "CUDA test double %d", device - FIRST_HANDLE, device - FIRST_HANDLE);
}

EXPORT int cuDeviceGetPCIBusId(char *id, int len, int device) {
    READY(pci);
    return describe(id, len, "0000:%XA:00.0", device - FIRST_HANDLE, (device - FIRST_HANDLE + 1) % 16);
}

EXPORT int cuDevicePrimaryCtxRetain(struct context **context, int device) {
    READY(retain);
    TRY(check_device(device - FIRST_HANDLE));
    LOCK;
    *context = &primary[device - FIRST_HANDLE];
    return contexts++, (*context)->users++, SUCCESS;
}

static int let_go(struct context *context) {
    LOCK;
    if (!context->users) return bad_handles++, INVALID_CONTEXT;
    early_releases += !--context->users && holds_memory(context);
    return contexts--, SUCCESS;
}

EXPORT int cuDevicePrimaryCtxRelease_v2(int device) {
    READY(release);
    TRY(check_device(device - FIRST_HANDLE));
    return let_go(&primary[device - FIRST_HANDLE]);
}

static int push(struct context *context) {
    if (!context || !context->users || depth == DEPTH) return context_errors++, INVALID_CONTEXT;
    return stack[depth++] = context, SUCCESS;
}

EXPORT int cuCtxCreate_v2(struct context **context, unsigned flags, int device) {
    READY(retain);
    TRY(check_device(device - FIRST_HANDLE));
    *context = malloc(sizeof **context);
    **context = (struct context){device - FIRST_HANDLE, 1};
    return contexts++, push(*context);
}

EXPORT int cuCtxDestroy_v2(struct context *context) { READY(release); return let_go(context); }
EXPORT int cuCtxPushCurrent_v2(struct context *context) { READY(enter); return push(context); }
EXPORT int cuCtxGetCurrent(struct context **context) { return *context = depth ? CURRENT : NULL, SUCCESS; }
EXPORT int cuCtxGetDevice(int *device) { IN_CONTEXT(current); return *device = FIRST_HANDLE + CURRENT->device, SUCCESS; }

EXPORT int cuCtxPopCurrent_v2(struct context **context) {
    if (!depth) return context_errors++, INVALID_CONTEXT;
    /* Even when it is to fail, so that one failure does not fill the stack. */
    depth--;
    if (context) *context = stack[depth];
    return begin(CALL_leave);
}

EXPORT int cuMemAlloc_v2(uintptr_t *address, size_t len) { IN_CONTEXT(alloc); return allocate(CURRENT, address, len); }
EXPORT int cuMemFree_v2(uintptr_t address) { IN_CONTEXT(free); return release(address); }
EXPORT int cuMemHostRegister_v2(void *host, size_t len, unsigned flags) { IN_CONTEXT(pin); return pin(CURRENT, host, len, flags); }
EXPORT int cuMemHostUnregister(void *host) { IN_CONTEXT(unpin); return unpin(host); }
EXPORT int cuMemcpyHtoD_v2(uintptr_t to, void *from, size_t len) { IN_CONTEXT(copy_now); return copy_now(to, from, len, true); }
EXPORT int cuMemcpyDtoH_v2(void *to, uintptr_t from, size_t len) { IN_CONTEXT(copy_now); return copy_now(from, to, len, false); }

EXPORT int cuMemcpyHtoDAsync_v2(uintptr_t to, void *from, size_t len, struct stream *stream) {
    IN_CONTEXT(to_device);
    return stream_copy(CURRENT, stream, to, from, len, true);
}

EXPORT int cuMemcpyDtoHAsync_v2(void *to, uintptr_t from, size_t len, struct stream *stream) {
    IN_CONTEXT(to_host);
    return stream_copy(CURRENT, stream, from, to, len, false);
}

EXPORT int cuMemGetHandleForAddressRange(void *fd, uintptr_t address, size_t len, int type, unsigned long long flags) {
    IN_CONTEXT(export);
    return type != DMA_BUF_FD || flags ? INVALID_VALUE : export_range(fd, address, len, NULL);
}

EXPORT int cuPointerSetAttribute(const void *value, int attribute, uintptr_t address) {
    IN_CONTEXT(attribute);
    return set_attribute(value, attribute, address);
}

EXPORT int cuCtxGetFlags(unsigned *flags) { IN_CONTEXT(current); return *flags = context_flags, SUCCESS; }
EXPORT int cuCtxSetFlags(unsigned flags) { IN_CONTEXT(current); return context_flags = flags, SUCCESS; }
EXPORT int cuThreadExchangeStreamCaptureMode(int *mode) { return exchange_capture_mode(mode); }
EXPORT int cuStreamCreate(struct stream **made, unsigned flags) { IN_CONTEXT(stream_create); return stream_create(CURRENT, made, flags); }
EXPORT int cuStreamDestroy_v2(struct stream *stream) { IN_CONTEXT(stream_destroy); return stream_destroy(CURRENT, stream); }
EXPORT int cuStreamQuery(struct stream *stream) { IN_CONTEXT(query); return stream_status(CURRENT, stream, false); }
EXPORT int cuStreamSynchronize(struct stream *stream) { IN_CONTEXT(synchronize); return stream_status(CURRENT, stream, true); }

EXPORT int cuStreamAddCallback(struct stream *stream, callback_fn *callback, void *argument, unsigned flags) {
    IN_CONTEXT(callback);
    return stream_callback(CURRENT, stream, callback, argument, flags, true);
}
