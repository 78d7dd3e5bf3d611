/* Device memory and pinned host memory.
 * A device address lies in a mapping with no access, and its bytes lie in another, unless `pinnable` is set. */
#include "core.h"
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* As on a real device, a small allocation is aligned to no more than is promised. */
enum { SMALL = 2 << 20, ALIGNMENT = 256, PORTABLE = 1, SYNC_MEMOPS = 6 };

/* Drivers copy pageable memory too, at a cost that does not matter for so little. */
enum { FEW_BYTES = 16 };

static struct range *device_ranges, *pinned_ranges;

static uintptr_t page_down(uintptr_t address) { return address / PAGE * PAGE; }
static uintptr_t page_up(uintptr_t address) { return page_down(address + PAGE - 1); }

static struct range *containing(struct range *range, uintptr_t address, size_t len) {
    for (; range; range = range->next)
        if (address >= range->address && len <= range->len && address - range->address <= range->len - len) break;
    return range;
}

static void add(struct range **list, struct range range) {
    range.next = *list;
    *list = memcpy(malloc(sizeof range), &range, sizeof range);
}

/* Takes a range off its list, unless a copy still uses it. */
static int take(struct range **link, uintptr_t address, struct range *taken) {
    while (*link && (*link)->address != address) link = &(*link)->next;
    if (!*link) return bad_handles++, INVALID_VALUE;
    if ((*link)->copies) return early_releases++, INVALID_VALUE;
    *taken = **link;
    free(*link);
    *link = taken->next;
    return SUCCESS;
}

static char *map(size_t len, int access) {
    return mmap(NULL, len, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

int allocate(struct context *context, uintptr_t *address, size_t len) {
    LOCK;
    if (!len) return INVALID_VALUE;
    if (allocated_bytes > capacity || len > (size_t)(capacity - allocated_bytes)) return OUT_OF_MEMORY;
    size_t skew = len < SMALL ? ALIGNMENT : 0;
    char *bytes = map(skew + len, PROT_READ | PROT_WRITE), *seen = pinnable ? bytes : map(skew + len, PROT_NONE);
    if (bytes == MAP_FAILED || seen == MAP_FAILED) return OUT_OF_MEMORY;
    *address = (uintptr_t)seen + skew;
    add(&device_ranges, (struct range){*address, len, bytes + skew, context});
    allocations++, allocated_bytes += len;
    return SUCCESS;
}

int release(uintptr_t address) {
    LOCK;
    struct range range;
    TRY(take(&device_ranges, address, &range));
    wait_while_stuck(range.context->device);
    size_t skew = address % PAGE;
    munmap(range.bytes - skew, skew + range.len);
    if ((uintptr_t)range.bytes != address) munmap((void *)(address - skew), skew + range.len);
    allocations--, allocated_bytes -= range.len;
    return SUCCESS;
}

bool holds_memory(struct context *context) {
    struct range *range = device_ranges;
    while (range && range->context != context) range = range->next;
    return range;
}

static bool is_mapped(uintptr_t address, size_t len) {
    return !msync((void *)page_down(address), address % PAGE + len, MS_ASYNC);
}

int pin(struct context *context, void *host, size_t len, unsigned flags) {
    LOCK;
    uintptr_t address = (uintptr_t)host;
    if (!len || !is_mapped(address, len)) return INVALID_VALUE;
    for (struct range *range = pinned_ranges; range; range = range->next)
        if (address < range->address + range->len && range->address < address + len) return ALREADY_PINNED;
    add(&pinned_ranges, (struct range){address, len, host, flags & PORTABLE ? NULL : context});
    if ((pinned_bytes += len) > pinned_peak) pinned_peak = pinned_bytes;
    return SUCCESS;
}

int unpin(void *host) {
    LOCK;
    struct range range;
    if (take(&pinned_ranges, (uintptr_t)host, &range)) return NOT_PINNED;
    early_releases += !is_mapped(range.address, range.len);
    pinned_bytes -= range.len;
    return SUCCESS;
}

int set_attribute(const void *value, int attribute, uintptr_t address) {
    LOCK;
    struct range *range = containing(device_ranges, address, 0);
    if (!range || attribute != SYNC_MEMOPS) return INVALID_VALUE;
    synchronous_ranges -= range->synchronous;
    synchronous_ranges += range->synchronous = *(const unsigned *)value;
    return SUCCESS;
}

/* In place of a dma-buf, a file that says where the bytes are and how many. The verbs double reads it.
 * With `offset` it stands for the whole allocation, as HSA's does. Without, the range must be whole pages. */
int export_range(int *fd, uintptr_t address, size_t len, uint64_t *offset) {
    LOCK;
    if (!dmabuf) return NOT_SUPPORTED;
    if (!len || (!offset && (address % PAGE || len % PAGE))) return INVALID_VALUE;
    for (struct range *range = device_ranges; range; range = range->next) {
        uintptr_t start = page_down(range->address), end = page_up(range->address + range->len);
        if (address < start || address + len > end) continue;
        /* HSA wants the range itself within the allocation. */
        if (offset && !containing(device_ranges, address, len)) return INVALID_VALUE;
        if (offset) *offset = address - start, address = start, len = end - start;
        uint64_t contents[] = {(uintptr_t)range->bytes + address - range->address, len};
        *fd = memfd_create("gpu-double-dmabuf", MFD_CLOEXEC);
        return write(*fd, contents, sizeof contents) == sizeof contents ? SUCCESS : OUT_OF_MEMORY;
    }
    return INVALID_VALUE;
}

int plan_copy(struct copy *copy, struct context *context, uintptr_t address, void *host, size_t len, bool to_device) {
    struct range *device = containing(device_ranges, address, len), *pinned = NULL;
    if (!device) return stray_copies++, INVALID_VALUE;
    if (context) {
        if (device->context->device != context->device) return context_errors++, INVALID_VALUE;
        pinned = containing(pinned_ranges, (uintptr_t)host, len);
        unpinned_copies += len > FEW_BYTES && (!pinned || (pinned->context && pinned->context != context));
    }
    char *bytes = device->bytes + (address - device->address);
    *copy = (struct copy){device, pinned, to_device ? bytes : host, to_device ? host : bytes, len, to_device};
    device->copies++;
    if (pinned) pinned->copies++;
    return SUCCESS;
}

void end_copy(struct copy *copy) {
    copy->device->copies--;
    if (copy->pinned) copy->pinned->copies--;
}

/* It waits for no stream, so a test sees what a kernel that started now would see. */
int copy_now(uintptr_t device, void *host, size_t len, bool to_device) {
    LOCK;
    struct copy copy;
    TRY(plan_copy(&copy, NULL, device, host, len, to_device));
    memcpy(copy.to, copy.from, len);
    end_copy(&copy);
    return SUCCESS;
}
