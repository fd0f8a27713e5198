/* Calls on pipes, FIFOs and terminals. */
#include "calls.h"
#include <sys/mman.h>
#include <sys/stat.h>
#include <termios.h>

/* The kernel reads a terminal in steps of 64 bytes, and VMIN does not reach past one step. */
#define TERMINAL_WANTED 40

static void prepare_write(struct call *call) {
  open_pipe_to_write(call);
  set_syscall(call, SYS_write, call->near, (long)pattern(), PAYLOAD);
}

static void write_through_library(struct call *call) {
  set_library_result(call, write(call->near, pattern(), PAYLOAD));
}

static void prepare_writev(struct call *call) {
  open_pipe_to_write(call);
  set_syscall(call, SYS_writev, call->near, (long)in_pieces(call, pattern(), PAYLOAD), PIECES);
}

static void prepare_read(struct call *call) {
  open_pipe_to_read(call);
  set_syscall(call, SYS_read, call->near, (long)open_inbox(call), WANTED);
}

static void open_full_pipe(struct call *call) {
  open_pipe_to_write(call);
  int capacity = fcntl(call->near, F_GETPIPE_SZ);
  CHECK(capacity > 0 && capacity <= PAYLOAD);
  CHECK(write(call->near, pattern(), capacity) == capacity);
}

static void prepare_write_to_full(struct call *call) {
  open_full_pipe(call);
  set_syscall(call, SYS_write, call->near, (long)pattern(), PAYLOAD);
}

/* vmsplice takes only what fits when it wakes. An aligned piece of one page always does. */
static void prepare_vmsplice(struct call *call) {
  static _Alignas(4 * KIB) char page[WANTED];
  struct iovec piece = {memcpy(page, pattern(), sizeof page), sizeof page};
  open_full_pipe(call);
  set_syscall(call, SYS_vmsplice, call->near, (long)constant(call, &piece, sizeof piece), 1);
}

/* Opens a pipe to write to, and returns an empty one to read from. */
static int open_two_pipes(struct call *call) {
  int source[2];
  CHECK(pipe(source) == 0);
  call->other = source[1];
  open_pipe_to_write(call);
  return source[0];
}

static void feed_source(struct call *call) { CHECK(write(call->other, pattern(), WANTED) == WANTED); }

static void prepare_splice(struct call *call) {
  int source = open_two_pipes(call);
  set_syscall(call, SYS_splice, source, 0, call->near, 0, WANTED);
}

static void prepare_tee(struct call *call) {
  int source = open_two_pipes(call);
  set_syscall(call, SYS_tee, source, call->near, WANTED);
}

static void prepare_splice_to_socket(struct call *call) {
  int size = 256 * KIB; /* More than the socket holds, and less than a user's limit for a pipe. */
  int source[2];
  CHECK(pipe(source) == 0 && fcntl(source[1], F_SETPIPE_SZ, size) >= size);
  CHECK(write(source[1], pattern(), size) == size);
  open_unix_stream(call);
  set_syscall(call, SYS_splice, source[0], 0, call->near, 0, size);
}

/* The option says whether the call keeps its place in an offset or in the file's position. */
static void prepare_sendfile(struct call *call) {
  call->other = memfd_create("payload", 0);
  CHECK(pwrite(call->other, pattern(), PAYLOAD, 0) == PAYLOAD);
  call->state = call->kind->option ? zeroed(sizeof(off_t)) : NULL;
  open_unix_stream(call);
  set_syscall(call, SYS_sendfile, call->near, call->other, (long)call->state, PAYLOAD);
}

static void inspect_sendfile(struct call *call) {
  if (call->state) note(call->notes, " offset=%ld", *(off_t *)call->state);
  note(call->notes, " position=%ld", lseek(call->other, 0, SEEK_CUR));
}

static void open_terminal(struct call *call, int least_bytes) {
  call->far = posix_openpt(O_RDWR | O_NOCTTY);
  CHECK(call->far >= 0 && unlockpt(call->far) == 0);
  call->near = open(ptsname(call->far), O_RDWR | O_NOCTTY);
  struct termios settings;
  CHECK(tcgetattr(call->near, &settings) == 0);
  cfmakeraw(&settings);
  settings.c_cc[VMIN] = least_bytes;
  /* VTIME counts tenths of a second, and is rounded up here so that the call is not early. */
  settings.c_cc[VTIME] = has_timeout(call) ? (timeout_in_milliseconds(call) + 99) / 100 : 0;
  CHECK(tcsetattr(call->near, TCSANOW, &settings) == 0);
}

static void prepare_terminal_write(struct call *call) {
  open_terminal(call, 1);
  set_syscall(call, SYS_write, call->near, (long)pattern(), PAYLOAD / 4);
}

/* The option is VMIN. */
static void prepare_terminal_read(struct call *call) {
  open_terminal(call, call->kind->option);
  feed(call, call->kind->option / 4);
  set_syscall(call, SYS_read, call->near, (long)open_inbox(call), TERMINAL_WANTED);
}

/* The FIFO loses its name at once, so that nothing is left behind, and is opened through /proc. */
static void prepare_fifo_open(struct call *call) {
  char path[64] = {0};
  snprintf(path, sizeof path, "fifo-%d-%d", getpid(), call->ending);
  CHECK(mkfifo(path, 0600) == 0);
  call->other = open(path, O_PATH);
  CHECK(unlink(path) == 0 && call->other >= 0);
  snprintf(path, sizeof path, "/proc/self/fd/%d", call->other);
  call->state = constant(call, path, sizeof path);
  set_syscall(call, SYS_openat, AT_FDCWD, (long)call->state, O_RDONLY);
}

/* O_RDWR does not wait for a reader, which may be between two tries. */
static void open_fifo_too(struct call *call) { CHECK(open(call->state, O_RDWR) >= 0); }

const struct kind pipe_kinds[] = {
    {"pipe_write", prepare_write, RELEASED | SIGNALLED, .collect = drain, .keeps_progress = true},
    {"pipe_writev", prepare_writev, RELEASED | SIGNALLED, .collect = drain, .keeps_progress = true},
    {"libc_write", open_pipe_to_write, RELEASED, .make = write_through_library, .collect = drain,
     .keeps_progress = true},
    {"full_pipe_write", prepare_write_to_full, RELEASED | SIGNALLED | RESTARTED, .collect = drain},
    {"pipe_read", prepare_read, RELEASED | SIGNALLED | RESTARTED, .release = feed_the_rest},
    {"vmsplice", prepare_vmsplice, RELEASED, .collect = drain},
    {"splice", prepare_splice, RELEASED, .release = feed_source, .collect = drain},
    {"tee", prepare_tee, RELEASED, .release = feed_source, .collect = drain},
    {"splice_to_socket", prepare_splice_to_socket, RELEASED, .collect = drain, .keeps_progress = true},
    {"sendfile", prepare_sendfile, RELEASED, .inspect = inspect_sendfile, .collect = drain,
     .keeps_progress = true},
    {"sendfile_offset", prepare_sendfile, RELEASED, .option = true, .inspect = inspect_sendfile,
     .collect = drain, .keeps_progress = true},
    {"pty_write", prepare_terminal_write, RELEASED, .collect = drain, .keeps_progress = true},
    {"pty_read_vmin", prepare_terminal_read, RELEASED | EXPIRES | SIGNALLED, .option = TERMINAL_WANTED,
     .release = feed_the_rest, .keeps_progress = true},
    {"pty_read_vtime", prepare_terminal_read, EXPIRES, .option = 0},
    {"fifo_open", prepare_fifo_open, RELEASED | SIGNALLED, .release = open_fifo_too,
     .inspect = close_new_descriptor},
    {0},
};
