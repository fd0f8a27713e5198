/* Does what its first argument says, and loses the usual three blocks where it ends by itself. */
#include "../keep.h"
#include <windows.h>

static HANDLE interrupted;

static BOOL WINAPI on_interrupt(DWORD event) { return SetEvent(interrupted); }

/* Starts the command that follows `word` in this one's own. */
static PROCESS_INFORMATION start_after(const wchar_t *word, DWORD flags) {
  STARTUPINFOW startup = {sizeof startup};
  PROCESS_INFORMATION child;
  wchar_t *line = wcsstr(GetCommandLineW(), word) + wcslen(word);
  CHECK(CreateProcessW(NULL, line, NULL, NULL, !flags, flags, NULL, NULL, &startup, &child));
  return child;
}

static DWORD finish(PROCESS_INFORMATION child) {
  DWORD status;
  WaitForSingleObject(child.hProcess, INFINITE), GetExitCodeProcess(child.hProcess, &status);
  return status;
}

/* As a crash reporter does, so that the process ends itself, and no debugger does. */
static LONG WINAPI end_at_once(EXCEPTION_POINTERS *exception) { return (void)exception, EXCEPTION_EXECUTE_HANDLER; }

int main(int argc, char **argv) {
  const char *job = argv[1];
  if (!strcmp(job, "terminate")) return !TerminateProcess(OpenProcess(PROCESS_TERMINATE, FALSE, atoi(argv[2])), 9);
  if (!strcmp(job, "status")) return printf("%lx\n", finish(start_after(L" status ", 0))) < 0;
  if (!strcmp(job, "console")) return finish(start_after(L" console ", CREATE_NEW_CONSOLE));
  if (!strcmp(job, "abroad")) return SetEnvironmentVariableW(L"LOCALAPPDATA", L"\u6f22 \u00fc"), finish(start_after(L" abroad ", 0));
  planted_leak(), clear_stack();
  if (!strcmp(job, "echo")) {
    for (const wchar_t *unit = GetCommandLineW(); *unit; unit++) printf(*unit < 127 ? "%c" : "<%x>", *unit);
    for (int byte; (byte = getchar()) != EOF;) putchar(byte);
    fputs("to stderr\n", stderr);
    return 7;
  }
  if (!strcmp(job, "parent")) return finish(start_after(L" parent ", 0));
  if (!strcmp(job, "launcher")) return !start_after(L" launcher ", DETACHED_PROCESS).hProcess;
  if (!strcmp(job, "linger")) while (GetFileAttributesA("leave") == INVALID_FILE_ATTRIBUTES && GetFileAttributesA("tool.exe") != INVALID_FILE_ATTRIBUTES) Sleep(20);
  if (!strcmp(job, "exit")) ExitProcess(0x80001234);
  if (!strcmp(job, "end")) TerminateProcess(GetCurrentProcess(), 3);
  if (!strcmp(job, "handled-crash")) SetUnhandledExceptionFilter(end_at_once), *(volatile int *)keep(NULL) = 1;
  if (!strcmp(job, "crash")) SetErrorMode(SEM_NOGPFAULTERRORBOX), *(volatile int *)keep(NULL) = 1;
  /* As a key press does, this reaches every process of the console. */
  if (!strcmp(job, "interrupt")) {
    interrupted = CreateEventA(NULL, FALSE, FALSE, NULL);
    SetConsoleCtrlHandler(NULL, FALSE), SetConsoleCtrlHandler(on_interrupt, TRUE);
    CHECK(GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0));
    return WaitForSingleObject(interrupted, 30000) == WAIT_OBJECT_0 ? 42 : 1;
  }
}
