#!/usr/bin/env bash
# Builds a client of Debian's SQLite that skips sqlite3_finalize when no row is found.
source "$(dirname "$0")/../common/install.sh"

install_apt libsqlite3-dev
build_driver_on sqlite3 "$here/driver.c"
