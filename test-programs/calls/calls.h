/* What the files of this program share. `main.c` says how it is used. */
#pragma once
#define _GNU_SOURCE
#include "../keep.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define KIB 1024
#define MILLISECOND 1000000L
#define SECOND (1000 * MILLISECOND)
/* How long the peer waits for something that should come at once. It is only against a hang. */
#define PATIENCE (10 * SECOND)

/* The first two have a handler without SA_RESTART, and the third has one with it. */
#define INTERRUPTING_SIGNAL SIGUSR1
#define BLOCKED_SIGNAL SIGUSR2 /* Only a temporary mask or a wait for it lets this one in. */
#define RESTARTING_SIGNAL SIGALRM

/* How a call comes to its end. Each but the first adds a suffix to the call's name. */
enum ending {
  RELEASED = 1,  /* It has no timeout, and the peer gives it what it waits for. */
  IN_TIME = 2,   /* "+timeout": the same, with a timeout that is an hour away. */
  EXPIRES = 4,   /* "+expiry": it ends by itself, when its time is up. */
  SIGNALLED = 8, /* "+signal": a handler interrupts it. */
  RESTARTED = 16 /* "+restart": a handler with SA_RESTART runs, and then the peer releases it. */
};
#define TIMED_OR_NOT (RELEASED | IN_TIME | EXPIRES)

struct call;
typedef void step(struct call *);

/* A kind of call. Only its name, `prepare` and its endings are required. */
struct kind {
  const char *name;
  step *prepare; /* In the program, before the peer is forked. */
  unsigned endings;
  int option;          /* For steps that serve several kinds. */
  bool keeps_progress; /* It has done part of its work when it blocks, so a plain restart is wrong. */
  bool never_blocks;   /* It keeps the CPU busy until `is_released`. */
  bool takes_signal;   /* A handler runs on its stack, whatever its ending. */

  /* In the calling thread. */
  step *make;    /* Makes the call, in place of the system call that `set_syscall` names. */
  step *inspect; /* Notes what the call left behind. */

  /* In the peer, in this order. */
  step *hold;          /* Takes the lock that the call is going to wait for. */
  step *while_blocked; /* Runs about once a millisecond until the release. */
  step *release;
  step *collect; /* Reads what the call sends, however it ends. */
  step *remove;  /* Removes what would outlive the processes. */
};

enum stage { PREPARED, BEGUN, RETURNED, INSPECTED };

/* Memory that the kernel only reads, and a copy to compare it with. */
struct constant {
  const void *address;
  void *copy;
  size_t size;
};

#define NOTES_SIZE 200

/* One call. It lies in memory that the program shares with the peer. */
struct call {
  const struct kind *kind;
  enum ending ending;
  char name[64];
  bool is_unsupported;

  long number;
  long arguments[6];
  struct constant constants[4];
  int constant_count;
  struct timespec timeout;
  int64_t due; /* On the monotonic clock, in nanoseconds. */
  int signal;  /* What interrupts it. */

  int near;       /* The program's descriptor, which it closes after the call. */
  int far;        /* The peer's descriptor. */
  int other;      /* A third descriptor, or the id of an IPC object. */
  size_t fed;     /* How much of the pattern it has been sent. */
  char *inbox;    /* Where it receives. */
  void *state;    /* Whatever else its kind needs; the peer sees this as it was at the fork. */
  char *canary;   /* The canary, and above it the stack, if the call switches stacks. */

  pid_t thread;
  _Atomic enum stage stage;
  atomic_int is_released;
  atomic_int signals_handled;

  long result; /* As the kernel gives it: an error is negative. */
  bool changed_registers;
  bool changed_mask;
  bool handled_signal_too_soon;
  bool is_early;
  bool is_overdue;
  char notes[NOTES_SIZE];
  char peer_notes[NOTES_SIZE];
};

/* Each list ends with a kind that has no name. */
extern const struct kind pipe_kinds[], socket_kinds[], polling_kinds[], timer_and_signal_kinds[],
    futex_kinds[], ipc_kinds[], ring_kinds[], busy_kinds[];

/* call.c */
extern int64_t expiry; /* The timeout of a call that expires, in nanoseconds. */
int64_t now(void);
void *shared_memory(size_t size);
void *zeroed(size_t size);
void *constant(struct call *call, const void *value, size_t size);
#define set_syscall(call, name, ...) set_arguments(call, name, (long[6]){__VA_ARGS__})
void set_arguments(struct call *call, long number, const long arguments[6]);
bool has_timeout(const struct call *call);
int timeout_in_milliseconds(const struct call *call);
struct timespec *relative_timeout(struct call *call);
struct timespec *absolute_timeout(struct call *call, clockid_t clock);
void set_library_result(struct call *call, long result);
void note(char notes[NOTES_SIZE], const char *format, ...) __attribute__((format(printf, 2, 3)));
void install_handlers(void);
step prepare_call, make_call, inspect_call, close_new_descriptor;

/* streams.c */
#define PAYLOAD (1024 * KIB) /* More than any pipe, terminal or socket here holds. */
#define WANTED 2000          /* What a receiving call asks for. */
#define FIRST_PART 500       /* What has arrived of that when it blocks. */
#define PIECES 3             /* The length of every iovec array and batch of messages. */
char *pattern(void);
char *open_inbox(struct call *call);
void note_inbox(struct call *call);
struct iovec *in_pieces(struct call *call, char *bytes, size_t size);
void feed(struct call *call, size_t size);
step open_pipe_to_read, open_pipe_to_write, feed_the_rest, drain;

/* sockets.c */
step open_unix_stream;

/* stacks.c */
enum stack { ORDINARY, SMALL, HEAP_FIBER, MAIN_FIBER, SIGNAL_STACK, STACK_COUNT };
extern const char *const stack_names[STACK_COUNT];
void choose_stacks(enum stack kind, int call_count);
size_t room_on_main_stack(const struct call *call);
void start_thread(pthread_t *thread, void *(*function)(void *), void *argument);
step make_on_chosen_stack;

/* peer.c */
void send_signal(struct call *call, int signal);
char thread_state(const struct call *call);
pid_t start_peer(struct call *calls, int count, const char *stack_name);

/* rseq.c */
step prepare_rseq, spin_in_rseq, witness_rseq_stops, inspect_rseq;
