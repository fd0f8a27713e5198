"""Writes a project with feature checks and many libraries."""
from pathlib import Path

from batch import begin

scale = begin()
lines = ["cmake_minimum_required(VERSION 3.16)", "project(p C CXX)", "include(CheckIncludeFile)", "find_package(Threads)"]
lines += [f"check_include_file(stdio.h HAVE_{i})" for i in range(int(6 * scale))]
for i in range(int(60 * scale)):
    Path(f"l{i}.c").write_text(f"int f{i}(void) {{ return {i}; }}\n")
    lines += [f"add_library(l{i} l{i}.c)"] + [f"target_link_libraries(l{i} l{i // 2})"] * (i > 0)
Path("CMakeLists.txt").write_text("\n".join(lines) + "\n")
