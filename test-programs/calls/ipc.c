/* Calls that wait for another process: semaphore sets, message queues, file locks and children. */
#include "calls.h"
#include <mqueue.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/wait.h>

#define MESSAGE_SIZE 100

struct message {
  long type;
  char text[MESSAGE_SIZE];
};

/* Returns whether the object could be made. */
static bool adopt(struct call *call, int id) {
  call->other = id;
  call->is_unsupported = id < 0;
  return id >= 0;
}

static void prepare_semop(struct call *call) {
  if (!adopt(call, semget(IPC_PRIVATE, 1, 0600))) return;
  struct sembuf take = {.sem_op = -1};
  set_syscall(call, has_timeout(call) ? SYS_semtimedop : SYS_semop, call->other,
              (long)constant(call, &take, sizeof take), 1, (long)relative_timeout(call));
}

/* It gives two, so that taking twice shows. */
static void raise_semaphore(struct call *call) { semop(call->other, &(struct sembuf){.sem_op = 2}, 1); }

static void inspect_semaphore(struct call *call) {
  note(call->notes, " value=%d", semctl(call->other, 0, GETVAL));
}

static void remove_semaphore(struct call *call) { semctl(call->other, 0, IPC_RMID); }

static struct message new_message(void) {
  struct message message = {.type = 1};
  memcpy(message.text, pattern(), MESSAGE_SIZE);
  return message;
}

static void send_message(struct call *call) {
  struct message message = new_message();
  msgsnd(call->other, &message, MESSAGE_SIZE, IPC_NOWAIT);
}

static void take_message(struct call *call) {
  struct message message;
  msgrcv(call->other, &message, MESSAGE_SIZE, 0, IPC_NOWAIT);
}

static void prepare_msgrcv(struct call *call) {
  if (!adopt(call, msgget(IPC_PRIVATE, 0600))) return;
  set_syscall(call, SYS_msgrcv, call->other, (long)open_inbox(call), MESSAGE_SIZE);
}

/* The queue has room for one message, and holds one. */
static void prepare_msgsnd(struct call *call) {
  if (!adopt(call, msgget(IPC_PRIVATE, 0600))) return;
  struct msqid_ds queue;
  msgctl(call->other, IPC_STAT, &queue);
  queue.msg_qbytes = MESSAGE_SIZE;
  msgctl(call->other, IPC_SET, &queue);
  send_message(call);
  struct message message = new_message();
  set_syscall(call, SYS_msgsnd, call->other, (long)constant(call, &message, sizeof message), MESSAGE_SIZE);
}

static void inspect_queue(struct call *call) {
  struct msqid_ds queue = {0};
  msgctl(call->other, IPC_STAT, &queue);
  note(call->notes, " queued=%lu", queue.msg_qnum);
}

static void remove_queue(struct call *call) { msgctl(call->other, IPC_RMID, NULL); }

/* The queue loses its name at once, so that it goes with its last descriptor. */
static void prepare_mq_receive(struct call *call) {
  char name[64];
  snprintf(name, sizeof name, "/blocking-calls-%d", getpid());
  struct mq_attr limits = {.mq_maxmsg = 1, .mq_msgsize = MESSAGE_SIZE};
  if (!adopt(call, mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &limits))) return;
  mq_unlink(name);
  set_syscall(call, SYS_mq_timedreceive, call->other, (long)open_inbox(call), MESSAGE_SIZE, 0,
              (long)absolute_timeout(call, CLOCK_REALTIME));
}

static void mq_send_message(struct call *call) { mq_send(call->other, pattern(), MESSAGE_SIZE, 0); }

/* flock tells owners apart by their open file, so the peer needs one of its own. */
static void open_file_twice(struct call *call) {
  char path[64];
  call->near = memfd_create("locked", 0);
  snprintf(path, sizeof path, "/proc/self/fd/%d", call->near);
  call->far = open(path, O_RDWR);
}

static void prepare_flock(struct call *call) {
  open_file_twice(call);
  set_syscall(call, SYS_flock, call->near, LOCK_EX);
}

static void hold_flock(struct call *call) { CHECK(flock(call->far, LOCK_EX) == 0); }

static void release_flock(struct call *call) { flock(call->far, LOCK_UN); }

static void prepare_record_lock(struct call *call) {
  struct flock whole_file = {.l_type = F_WRLCK};
  open_file_twice(call);
  set_syscall(call, SYS_fcntl, call->near, F_SETLKW, (long)constant(call, &whole_file, sizeof whole_file));
}

static void hold_record_lock(struct call *call) {
  CHECK(fcntl(call->far, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0);
}

static void release_record_lock(struct call *call) {
  fcntl(call->far, F_SETLK, &(struct flock){.l_type = F_UNLCK});
}

static void exit_when_fed(int input) {
  /* A copy of another call's descriptor would keep the peer from seeing its end. */
  dup2(input, STDIN_FILENO);
  closefrom(STDOUT_FILENO);
  char byte;
  _exit(TEMP_FAILURE_RETRY(read(STDIN_FILENO, &byte, 1)) == 1 ? 7 : 1);
}

static void prepare_waitpid(struct call *call) {
  open_pipe_to_read(call);
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) exit_when_fed(call->near);
  call->other = child;
  call->state = zeroed(sizeof(int));
  set_syscall(call, SYS_wait4, call->other, (long)call->state);
}

/* The child's id differs from run to run, so it is printed as 1. */
static void inspect_waitpid(struct call *call) {
  if (call->result > 0) call->result = call->result == call->other;
  note(call->notes, " status=%x", *(int *)call->state);
}

#define ON_SEMAPHORE .release = raise_semaphore, .inspect = inspect_semaphore, .remove = remove_semaphore
#define ON_QUEUE .inspect = inspect_queue, .remove = remove_queue

const struct kind ipc_kinds[] = {
    {"flock", prepare_flock, RELEASED | SIGNALLED | RESTARTED, .hold = hold_flock, .release = release_flock},
    {"fcntl_setlkw", prepare_record_lock, RELEASED, .hold = hold_record_lock, .release = release_record_lock},
    {"waitpid", prepare_waitpid, RELEASED | RESTARTED, .release = feed_the_rest, .inspect = inspect_waitpid},
    {"mq_timedreceive", prepare_mq_receive, TIMED_OR_NOT, .release = mq_send_message},
    {"semop", prepare_semop, RELEASED | SIGNALLED, ON_SEMAPHORE},
    {"semtimedop", prepare_semop, IN_TIME | EXPIRES, ON_SEMAPHORE},
    {"msgrcv", prepare_msgrcv, RELEASED | SIGNALLED, ON_QUEUE, .release = send_message},
    {"msgsnd", prepare_msgsnd, RELEASED, ON_QUEUE, .release = take_message},
    {0},
};
