/* What `gflags +ust` makes the heap do for UMDH: every allocation captures up to 32 frames with the
 * system's unwinder, and looks them up in one table under a lock. Link with --wrap=malloc. */
#include <string.h>
#include <windows.h>

enum { DEPTH = 32, BUCKETS = 1 << 16 };

static struct trace { void *frames[DEPTH]; size_t count; } traces[BUCKETS];
static SRWLOCK lock = SRWLOCK_INIT;

void *__real_malloc(size_t size);

void *__wrap_malloc(size_t size) {
  void *frames[DEPTH] = {0};
  ULONG hash;
  RtlCaptureStackBackTrace(1, DEPTH, frames, &hash);
  AcquireSRWLockExclusive(&lock);
  struct trace *trace = &traces[hash % BUCKETS];
  if (memcmp(trace->frames, frames, sizeof frames)) memcpy(trace->frames, frames, sizeof frames);
  trace->count++;
  ReleaseSRWLockExclusive(&lock);
  return __real_malloc(size);
}
