// The floor under a download to a file: one unsigned GET from loopback, each piece written as it comes.
//
//   file-floor plain|allocate|direct PORT /PATH FILE
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int send_get(int port, const char *path) {
  struct sockaddr_in server = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  int connection = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(connection, (struct sockaddr *)&server, sizeof server) != 0) err(1, "cannot connect");
  dprintf(connection, "GET %s HTTP/1.1\r\nHost: floor\r\n\r\n", path);
  return connection;
}

// A byte at a time, so that none of the body is taken.
static long read_length(int connection) {
  char head[4096] = "";
  for (size_t len = 0; !strstr(head, "\r\n\r\n"); len++)
    if (len + 1 == sizeof head || read(connection, &head[len], 1) != 1) errx(1, "the reply has no head");
  const char *field = strcasestr(head, "\ncontent-length:");
  if (!field || strncmp(head, "HTTP/1.1 200", 12) != 0) errx(1, "the reply is not a whole object");
  return atol(strchr(field, ':') + 1);
}

int main(int argc, char **argv) {
  if (argc != 5) errx(2, "usage: file-floor plain|allocate|direct PORT /PATH FILE");
  int is_plain = strcmp(argv[1], "plain") == 0, is_direct = strcmp(argv[1], "direct") == 0;
  long step = is_direct ? 2 << 20 : 256 << 10;
  char *piece = aligned_alloc(4096, step);
  int connection = send_get(atoi(argv[2]), argv[3]);
  long len = read_length(connection);
  int file = open(argv[4], O_WRONLY | O_CREAT | O_TRUNC | (is_direct ? O_DIRECT : 0), 0644);
  if (file < 0 || (!is_plain && fallocate(file, 0, 0, len) != 0)) err(1, "cannot create %s", argv[4]);
  for (long left = len, count; left > 0; left -= count) {
    count = recv(connection, piece, left < step ? left : step, MSG_WAITALL);
    if (count <= 0 || write(file, piece, count) != count) err(1, "cannot move the body");
  }
}
