// GPU 0 as an application uses it: through the test double that OBJRING_CUDA_LIBRARY or OBJRING_HIP_LIBRARY names.
// tests/support/gpu/mod.rs, at the top of the checkout, lists its switches and counters.
#pragma once
#include "harness.h"

// Holding `bytes`, or zeros if that is null.
char *device_allocate(const void *bytes, size_t length);
void device_free(void *pointer);
bool device_holds(const void *pointer, const void *bytes, size_t length);
void *stream_create(void);
void stream_destroy(void *stream);
// Queues a copy of at most 16 bytes, which stands for a kernel that writes them.
void stream_write(void *stream, void *pointer, const void *bytes, size_t length);
void stream_call(void *stream, void (*function)(void *stream, int status, void *argument), void *argument);
long device_counter(const char *name);
void device_switch(const char *name, long value);
void check_device_was_not_misused(void);
