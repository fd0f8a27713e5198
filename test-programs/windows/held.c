/* Loses nothing. It keeps blocks in every place and form that Windows has, and uses system libraries
 * that keep some of their own. */
#include "../keep.h"
#include <winsock2.h>
#include <malloc.h>
#include <objbase.h>

static _Thread_local void *volatile local;
static DWORD slot, late_slot, fiber_slot;
static HANDLE parked;
void *encoded, *system_encoded, *aligned, *offset, **mapped;
uintptr_t runtime_encoded;

#ifdef _MSC_VER
extern uintptr_t __security_cookie;
#else
/* What Microsoft's runtime gives every module. */
uintptr_t __security_cookie = (uintptr_t)0x2b992ddfa233;
const IMAGE_LOAD_CONFIG_DIRECTORY _load_config_used = {.Size = sizeof _load_config_used,
                                                       .SecurityCookie = (uintptr_t)&__security_cookie};
#endif

static NOINLINE void fill_thread(void) {
  local = calloc(1, 1000);
  TlsSetValue(slot, calloc(1, 2000));
  TlsSetValue(late_slot, calloc(1, 3000));
  FlsSetValue(fiber_slot, calloc(1, 4000));
}

static NOINLINE void fill_globals(void) {
  encoded = EncodePointer(calloc(1, 100));
  system_encoded = EncodeSystemPointer(calloc(1, 200));
  uintptr_t plain = (uintptr_t)calloc(1, 300), bits = 8 * sizeof plain, turn = __security_cookie % bits;
  runtime_encoded = (plain << turn | plain >> (bits - turn) % bits) ^ __security_cookie;
  aligned = _aligned_malloc(400, 256), offset = _aligned_offset_malloc(500, 64, 5);
  mapped = VirtualAlloc(NULL, 4096, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  mapped[7] = calloc(1, 600);
}

static DWORD WINAPI park(void *unused) {
  void *volatile on_stack = calloc(1, 5000);
  fill_thread(), clear_stack();
  SetEvent(parked);
  while (on_stack) Sleep(INFINITE);
  return 0;
}

static void CALLBACK pooled(PTP_CALLBACK_INSTANCE instance, void *context) { SetEvent(parked); }

int main(void) {
  slot = TlsAlloc(), fiber_slot = FlsAlloc(NULL), parked = CreateEventA(NULL, FALSE, FALSE, NULL);
  while (late_slot < TLS_MINIMUM_AVAILABLE) late_slot = TlsAlloc();
  WSADATA sockets;
  CHECK(SUCCEEDED(CoInitializeEx(NULL, COINIT_MULTITHREADED)) && WSAStartup(MAKEWORD(2, 2), &sockets) == 0);
  TrySubmitThreadpoolCallback(pooled, NULL, NULL), WaitForSingleObject(parked, INFINITE);
  CreateThread(NULL, 0, park, NULL, 0, NULL), WaitForSingleObject(parked, INFINITE);
  fill_thread(), fill_globals(), clear_stack();
}
