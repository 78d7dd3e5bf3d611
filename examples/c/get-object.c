// Reads the start of an object into GPU memory by RDMA, as hipObject's example of this name does.
//
//   get-object <size-bytes> [--live URL [bucket] [object]]

#include "hip-object.h"

int main(int argc, char **argv) {
    struct setup setup = start("GET", argc, argv);
    return transfer(&setup, OBJRING_GET_RANGE);
}
