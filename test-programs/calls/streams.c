/* The bytes that calls send and receive, and the checksums that show lost, repeated or moved ones. */
#include "calls.h"
#include <poll.h>
#include <sys/socket.h>

/* The checksum covers more than a call asks for, so that a write past the end shows. */
#define INBOX_SIZE (2 * WANTED)

/* FNV-1a, which depends on the order of the bytes. */
#define EMPTY_CHECKSUM 2166136261u
static uint32_t add_to_checksum(uint32_t checksum, const char *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) checksum = (checksum ^ (unsigned char)bytes[i]) * 16777619u;
  return checksum;
}

/* PAYLOAD bytes that do not repeat, and are the same in every run. */
char *pattern(void) {
  static char *bytes;
  if (bytes) return bytes;
  bytes = zeroed(PAYLOAD);
  unsigned seed = 1;
  for (size_t i = 0; i < PAYLOAD; i++) bytes[i] = rand_r(&seed);
  return bytes;
}

char *open_inbox(struct call *call) { return call->inbox = zeroed(INBOX_SIZE); }

void note_inbox(struct call *call) {
  note(call->notes, " received=%08x", add_to_checksum(EMPTY_CHECKSUM, call->inbox, INBOX_SIZE));
}

/* The first piece is so short that a call blocks in the middle of the second. The pieces are out of
 * order in memory, so that they cannot be taken for one buffer. */
struct iovec *in_pieces(struct call *call, char *bytes, size_t size) {
  size_t first = 100;
  size_t second = size / 2;
  size_t third = size - first - second;
  struct iovec pieces[PIECES] = {{bytes + third + second, first}, {bytes + third, second}, {bytes, third}};
  return constant(call, pieces, sizeof pieces);
}

void open_pipe_to_read(struct call *call) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  call->near = ends[0];
  call->far = ends[1];
}

void open_pipe_to_write(struct call *call) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  call->far = ends[0];
  call->near = ends[1];
}

/* Sends the call the next bytes of the pattern. That may fail if the call has ended too soon. */
void feed(struct call *call, size_t size) {
  ssize_t written = write(call->far, pattern() + call->fed, size);
  if (written > 0) call->fed += written;
}

/* Sends WANTED bytes even if a part has arrived: TCP wakes a reader only when as many bytes as its
 * SO_RCVLOWAT are unread. */
void feed_the_rest(struct call *call) { feed(call, WANTED); }

/* Reads from a socket, pipe or terminal, and counts the descriptors that come with the bytes. */
static ssize_t receive(int from, struct iovec buffer, int *descriptors) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
  struct msghdr message = {
      .msg_iov = &buffer, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  ssize_t size = recvmsg(from, &message, 0);
  if (size < 0 && errno == ENOTSOCK) return readv(from, &buffer, 1);
  if (size > 0 && CMSG_FIRSTHDR(&message)) ++*descriptors;
  return size;
}

/* Reads all that the call sends, until the program closes its end. */
void drain(struct call *call) {
  static char buffer[64 * KIB];
  uint32_t checksum = EMPTY_CHECKSUM;
  size_t total = 0;
  int descriptors = 0;
  struct pollfd readable = {.fd = call->far, .events = POLLIN};
  close(call->near);
  while (TEMP_FAILURE_RETRY(poll(&readable, 1, PATIENCE / MILLISECOND)) > 0) {
    ssize_t size = receive(call->far, (struct iovec){buffer, sizeof buffer}, &descriptors);
    if (size <= 0) break;
    checksum = add_to_checksum(checksum, buffer, size);
    total += size;
  }
  note(call->peer_notes, " sent=%zu:%08x", total, checksum);
  if (descriptors) note(call->peer_notes, " descriptors=%d", descriptors);
}
