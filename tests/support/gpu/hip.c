/* Stands in for libamdhip64, and for the HSA library behind it. Each thread has a current device, which starts as 0. */
#include "core.h"

enum { DMA_BUF_FD = 1, HSA_ERROR = 0x1000 };

static _Thread_local int current;

#define CURRENT (&primary[current])
/* HIP starts itself, and a stream knows its device. */
#define READY(name) BEGIN(name); TRY(initialize())
#define OWN(stream) stream_context(stream, CURRENT), stream

EXPORT int hipInit(unsigned flags) { READY(init); return flags ? INVALID_VALUE : SUCCESS; }
EXPORT int hipRuntimeGetVersion(int *found) { BEGIN(version); return *found = version ? version : 60342131, SUCCESS; }
EXPORT int hipGetDeviceCount(int *count) { *count = 0; READY(count); return *count = devices, SUCCESS; }
EXPORT int hipDeviceGet(int *device, int index) { READY(device); return *device = index, check_device(index); }
EXPORT int hipSetDevice(int device) { READY(enter); TRY(check_device(device)); return current = device, SUCCESS; }
EXPORT int hipGetDevice(int *device) { READY(current); return *device = current, SUCCESS; }

EXPORT const char *hipGetErrorName(int result) {
    return begin(CALL_error_name) || !result_name(result, false) ? "hipErrorUnknown" : result_name(result, false);
}

EXPORT int hipDeviceGetName(char *name, int len, int device) {
    READY(name);
    return describe(name, len, "HIP test double %d", device, device);
}

EXPORT int hipDeviceGetPCIBusId(char *id, int len, int device) {
    READY(pci);
    return describe(id, len, "0000:%xa:00.0", device, (device + 1) % 16);
}

EXPORT int hipMalloc(uintptr_t *address, size_t len) {
    READY(alloc);
    return len ? allocate(CURRENT, address, len) : (*address = 0, SUCCESS);
}

EXPORT int hipFree(uintptr_t address) { READY(free); return address ? release(address) : SUCCESS; }
EXPORT int hipHostRegister(void *host, size_t len, unsigned flags) { READY(pin); return pin(CURRENT, host, len, flags); }
EXPORT int hipHostUnregister(void *host) { READY(unpin); return unpin(host); }
EXPORT int hipMemcpyHtoD(uintptr_t to, void *from, size_t len) { READY(copy_now); return copy_now(to, from, len, true); }
EXPORT int hipMemcpyDtoH(void *to, uintptr_t from, size_t len) { READY(copy_now); return copy_now(from, to, len, false); }

EXPORT int hipMemcpyHtoDAsync(uintptr_t to, void *from, size_t len, struct stream *stream) {
    READY(to_device);
    return stream_copy(OWN(stream), to, from, len, true);
}

EXPORT int hipMemcpyDtoHAsync(void *to, uintptr_t from, size_t len, struct stream *stream) {
    READY(to_host);
    return stream_copy(OWN(stream), from, to, len, false);
}

/* As the real one does, it exports the whole allocation and drops the offset. */
EXPORT int hipMemGetHandleForAddressRange(void *fd, uintptr_t address, size_t len, int type, unsigned long long flags) {
    READY(export);
    return type != DMA_BUF_FD || flags ? INVALID_VALUE : export_range(fd, address, len, &(uint64_t){0});
}

EXPORT int hsa_amd_portable_export_dmabuf(uintptr_t address, size_t len, int *fd, uint64_t *offset) {
    READY(export);
    return export_range(fd, address, len, offset) ? HSA_ERROR : SUCCESS;
}

EXPORT int hipPointerSetAttribute(const void *value, int attribute, uintptr_t address) {
    READY(attribute);
    return set_attribute(value, attribute, address);
}

EXPORT int hipThreadExchangeStreamCaptureMode(int *mode) { return exchange_capture_mode(mode); }
EXPORT int hipStreamCreateWithFlags(struct stream **made, unsigned flags) { READY(stream_create); return stream_create(CURRENT, made, flags); }
EXPORT int hipStreamDestroy(struct stream *stream) { READY(stream_destroy); return stream_destroy(OWN(stream)); }
EXPORT int hipStreamQuery(struct stream *stream) { READY(query); return stream_status(OWN(stream), false); }
EXPORT int hipStreamSynchronize(struct stream *stream) { READY(synchronize); return stream_status(OWN(stream), true); }

EXPORT int hipStreamAddCallback(struct stream *stream, callback_fn *callback, void *argument, unsigned flags) {
    READY(callback);
    return stream_callback(OWN(stream), callback, argument, flags, false);
}
