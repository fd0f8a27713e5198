#!/usr/bin/env bash
# Builds a thread-per-job program on glibc that neither joins nor detaches its audit threads.
source "$(dirname "$0")/../common/install.sh"

build_driver "$here/driver.c" -pthread
