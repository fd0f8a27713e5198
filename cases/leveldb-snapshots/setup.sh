#!/usr/bin/env bash
# Builds a client of Debian's LevelDB that never releases its snapshots.
source "$(dirname "$0")/../common/install.sh"

install_apt libleveldb-dev
build_driver "$here/driver.cpp" -lleveldb -pthread
