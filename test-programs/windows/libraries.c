/* Imports one library, which so runs before the program does, and loads two others in turn. */
#include "../keep.h"
#include <windows.h>

__declspec(dllimport) int present(void);

int main(void) {
  HMODULE places[2];
  for (int i = 0; i < 6; i++) CHECK(FreeLibrary(places[i % 2] = LoadLibraryA(i % 2 ? "second.dll" : "first.dll")));
  printf("%s place\n", places[0] == places[1] ? "one" : "another");
  return !present();
}
