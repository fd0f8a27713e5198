#!/bin/sh
# Builds a program of several files with make and gcc, optimised at link time, and runs it.
set -eu
cd "$(mktemp -d -p .)"
for part in $(seq 12); do
  echo "int part$part(int x) { return x * $part + 1; }" >"part$part.c"
done
cat >main.cpp <<'END'
#include <iostream>
#include <map>
extern "C" int part7(int);
int main() { std::map<int, int> values{{1, part7(6)}}; std::cout << values[1] << '\n'; }
END
cat >Makefile <<'END'
CFLAGS = -O2 -flto -frandom-seed=$@ -pipe
CXXFLAGS = $(CFLAGS)
program: main.o $(patsubst %.c,%.o,$(wildcard *.c)) ; +$(CXX) -O2 -flto=jobserver $^ -o $@
END
make -s -j3
./program
cksum program
