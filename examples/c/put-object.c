// Writes an object from GPU memory by RDMA, as hipObject's example of this name does. Byte N of it is N modulo 251.
//
//   put-object <size-bytes> [--live URL [bucket] [object]]

#include "hip-object.h"

// A prime, so that a misplaced page shows.
enum { PERIOD = 251 };

int main(int argc, char **argv) {
    struct setup setup = start("PUT", argc, argv);

    static unsigned char pattern[PERIOD * 4096];
    for (size_t at = 0; at < sizeof pattern; at++) pattern[at] = (unsigned char)(at % PERIOD);
    for (size_t at = 0; at < setup.request.length; at += sizeof pattern) {
        size_t left = setup.request.length - at;
        check(&setup,
              objring_buffer_write(setup.request.buffer, at, pattern, left < sizeof pattern ? left : sizeof pattern));
    }
    return transfer(&setup, OBJRING_PUT);
}
