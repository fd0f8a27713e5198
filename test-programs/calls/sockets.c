/* Calls on unix sockets, and on TCP sockets that this program binds to the loopback address. */
#include "calls.h"
#include <netinet/in.h>
#include <sys/socket.h>

struct address {
  struct sockaddr_storage bytes;
  socklen_t size;
};

static void set_option(int socket, int name, int value) {
  CHECK(setsockopt(socket, SOL_SOCKET, name, &value, sizeof value) == 0);
}

static void set_timeouts(struct call *call) {
  if (!has_timeout(call)) return;
  struct timeval timeout;
  TIMESPEC_TO_TIMEVAL(&timeout, &call->timeout);
  CHECK(setsockopt(call->near, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
  CHECK(setsockopt(call->near, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0);
}

/* Fixed buffers cannot grow to hold the whole payload. TCP's must hold a loopback segment of 64 KiB,
 * or it stalls on its own timers. */
static int new_socket(int family) {
  int opened = socket(family, SOCK_STREAM, 0);
  set_option(opened, SO_SNDBUF, 64 * KIB);
  set_option(opened, SO_RCVBUF, 128 * KIB);
  return opened;
}

/* The kernel picks the port or the abstract name. The queue has room for one connection. */
static int listen_anywhere(int family, struct address *address) {
  int listener = new_socket(family);
  struct sockaddr_in any = {.sin_family = family, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  CHECK(bind(listener, (void *)&any, family == AF_INET ? sizeof any : sizeof any.sin_family) == 0);
  CHECK(listen(listener, 0) == 0);
  address->size = sizeof address->bytes;
  CHECK(getsockname(listener, (void *)&address->bytes, &address->size) == 0);
  return listener;
}

static int connect_to(const struct address *address) {
  int client = new_socket(address->bytes.ss_family);
  CHECK(connect(client, (const void *)&address->bytes, address->size) == 0);
  return client;
}

static void open_unix_pair(struct call *call, int type) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, type, 0, ends) == 0);
  call->near = ends[0];
  call->far = ends[1];
  set_option(call->near, SO_SNDBUF, 32 * KIB);
  set_timeouts(call);
}

void open_unix_stream(struct call *call) { open_unix_pair(call, SOCK_STREAM); }

/* The option of each kind in this file is its address family. */
static void open_stream(struct call *call) {
  if (call->kind->option == AF_UNIX) {
    open_unix_stream(call);
    return;
  }
  struct address address;
  int listener = listen_anywhere(AF_INET, &address);
  call->near = connect_to(&address);
  call->far = accept(listener, NULL, NULL);
  close(listener);
  set_timeouts(call);
}

static void prepare_write(struct call *call) {
  open_stream(call);
  set_syscall(call, SYS_write, call->near, (long)pattern(), PAYLOAD);
}

static void send_through_library(struct call *call) {
  set_library_result(call, send(call->near, pattern(), PAYLOAD, 0));
}

static void prepare_sendto(struct call *call) {
  open_stream(call);
  set_syscall(call, SYS_sendto, call->near, (long)pattern(), PAYLOAD, MSG_NOSIGNAL);
}

static void prepare_message(struct call *call, void *control, size_t control_size) {
  struct msghdr message = {.msg_iov = in_pieces(call, pattern(), PAYLOAD),
                           .msg_iovlen = PIECES,
                           .msg_control = control,
                           .msg_controllen = control_size};
  open_stream(call);
  set_syscall(call, SYS_sendmsg, call->near, (long)constant(call, &message, sizeof message));
}

static void prepare_sendmsg(struct call *call) { prepare_message(call, NULL, 0); }

static void prepare_sendmsg_with_rights(struct call *call) {
  int passed = open("/dev/null", O_RDONLY);
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof passed)] = {0};
  struct cmsghdr header = {CMSG_LEN(sizeof passed), SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(control, &header, sizeof header);
  memcpy(control + CMSG_LEN(0), &passed, sizeof passed);
  prepare_message(call, constant(call, control, sizeof control), sizeof control);
}

/* One message for each piece. */
static struct mmsghdr *new_batch(struct call *call, char *bytes, size_t size) {
  struct iovec *pieces = in_pieces(call, bytes, size);
  struct mmsghdr *batch = zeroed(PIECES * sizeof *batch);
  for (int i = 0; i < PIECES; i++) batch[i].msg_hdr = (struct msghdr){.msg_iov = &pieces[i], .msg_iovlen = 1};
  return call->state = batch;
}

static void inspect_batch(struct call *call) {
  const struct mmsghdr *batch = call->state;
  note(call->notes, " lengths=%u,%u,%u", batch[0].msg_len, batch[1].msg_len, batch[2].msg_len);
  /* An interrupted recvmmsg that has something to return leaves its error for the next call. */
  int error = 0;
  getsockopt(call->near, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
  note(call->notes, " socket_error=%d", error);
}

static void prepare_sendmmsg(struct call *call) {
  open_stream(call);
  set_syscall(call, SYS_sendmmsg, call->near, (long)new_batch(call, pattern(), PAYLOAD), PIECES);
}

static void prepare_recv(struct call *call) {
  open_stream(call);
  set_syscall(call, SYS_recvfrom, call->near, (long)open_inbox(call), WANTED);
}

static void prepare_recv_all(struct call *call) {
  open_stream(call);
  feed(call, FIRST_PART);
  set_syscall(call, SYS_recvfrom, call->near, (long)open_inbox(call), WANTED, MSG_WAITALL);
}

static void prepare_recvmsg_all(struct call *call) {
  /* The kernel writes the flags and the control length back, but both stay 0. */
  struct msghdr message = {.msg_iov = in_pieces(call, open_inbox(call), WANTED), .msg_iovlen = PIECES};
  open_stream(call);
  feed(call, FIRST_PART);
  set_syscall(call, SYS_recvmsg, call->near, (long)constant(call, &message, sizeof message), MSG_WAITALL);
}

static void prepare_low_water_read(struct call *call) {
  open_stream(call);
  set_option(call->near, SO_RCVLOWAT, WANTED);
  feed(call, FIRST_PART);
  set_syscall(call, SYS_read, call->near, (long)open_inbox(call), WANTED);
}

/* Each datagram has its own length, and fits the shortest piece. */
static void feed_datagram(struct call *call, int index) { feed(call, 50 + index); }

static void prepare_recvmmsg(struct call *call) {
  open_unix_pair(call, SOCK_DGRAM);
  feed_datagram(call, 0);
  set_syscall(call, SYS_recvmmsg, call->near, (long)new_batch(call, open_inbox(call), WANTED), PIECES);
}

static void feed_other_datagrams(struct call *call) {
  for (int i = 1; i < PIECES; i++) feed_datagram(call, i);
}

static void prepare_accept(struct call *call) {
  call->state = zeroed(sizeof(struct address));
  call->near = listen_anywhere(call->kind->option, call->state);
  set_timeouts(call);
  set_syscall(call, SYS_accept4, call->near);
}

static void connect_to_call(struct call *call) { connect_to(call->state); }

/* An earlier connection fills the listener's queue. */
static void prepare_connect(struct call *call) {
  struct address address = {0};
  call->far = listen_anywhere(call->kind->option, &address);
  call->other = connect_to(&address);
  call->near = new_socket(call->kind->option);
  set_timeouts(call);
  void *listener = constant(call, &address.bytes, address.size);
  set_syscall(call, SYS_connect, call->near, (long)listener, address.size);
}

static void accept_earlier_connection(struct call *call) { CHECK(accept(call->far, NULL, NULL) >= 0); }

#define SENDS .collect = drain, .keeps_progress = true
#define RECEIVES_REST .release = feed_the_rest, .keeps_progress = true
#define ACCEPTS .release = connect_to_call, .inspect = close_new_descriptor

/* How much TCP takes before it blocks varies from run to run, so its sending calls always finish. */
const struct kind socket_kinds[] = {
    {"unix_write", prepare_write, RELEASED, AF_UNIX, SENDS},
    {"unix_send", open_stream, RELEASED, AF_UNIX, SENDS, .make = send_through_library},
    {"unix_sendto", prepare_sendto, TIMED_OR_NOT | SIGNALLED, AF_UNIX, SENDS},
    {"unix_sendmsg", prepare_sendmsg, RELEASED | IN_TIME, AF_UNIX, SENDS},
    {"unix_sendmsg_rights", prepare_sendmsg_with_rights, RELEASED | SIGNALLED, AF_UNIX, SENDS},
    {"unix_sendmmsg", prepare_sendmmsg, RELEASED | IN_TIME, AF_UNIX, SENDS, .inspect = inspect_batch},
    {"tcp_write", prepare_write, RELEASED, AF_INET, SENDS},
    {"tcp_send", open_stream, RELEASED, AF_INET, SENDS, .make = send_through_library},
    {"tcp_sendto", prepare_sendto, RELEASED | IN_TIME, AF_INET, SENDS},
    {"tcp_sendmsg", prepare_sendmsg, RELEASED, AF_INET, SENDS},
    {"tcp_sendmmsg", prepare_sendmmsg, RELEASED, AF_INET, SENDS, .inspect = inspect_batch},

    {"unix_recv", prepare_recv, TIMED_OR_NOT, AF_UNIX, .release = feed_the_rest},
    {"unix_recv_waitall", prepare_recv_all, TIMED_OR_NOT | SIGNALLED, AF_UNIX, RECEIVES_REST},
    {"unix_recvmsg_waitall", prepare_recvmsg_all, RELEASED | IN_TIME, AF_UNIX, RECEIVES_REST},
    {"unix_rcvlowat", prepare_low_water_read, RELEASED | IN_TIME, AF_UNIX, RECEIVES_REST},
    {"unix_recvmmsg", prepare_recvmmsg, TIMED_OR_NOT, AF_UNIX, .release = feed_other_datagrams,
     .inspect = inspect_batch, .keeps_progress = true},
    {"tcp_recv", prepare_recv, TIMED_OR_NOT, AF_INET, .release = feed_the_rest},
    {"tcp_recv_waitall", prepare_recv_all, TIMED_OR_NOT, AF_INET, RECEIVES_REST},
    {"tcp_recvmsg_waitall", prepare_recvmsg_all, RELEASED | SIGNALLED, AF_INET, RECEIVES_REST},
    {"tcp_rcvlowat", prepare_low_water_read, RELEASED, AF_INET, RECEIVES_REST},

    {"unix_accept", prepare_accept, TIMED_OR_NOT, AF_UNIX, ACCEPTS},
    {"tcp_accept", prepare_accept, TIMED_OR_NOT | SIGNALLED, AF_INET, ACCEPTS},
    {"unix_connect", prepare_connect, TIMED_OR_NOT, AF_UNIX, .release = accept_earlier_connection},
    /* Once released, this would wait for TCP to repeat its first segment, at ever longer intervals. */
    {"tcp_connect", prepare_connect, EXPIRES, .option = AF_INET},
    {0},
};
