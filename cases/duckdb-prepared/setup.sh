#!/usr/bin/env bash
# Installs @duckdb/node-bindings-linux-x64@1.4.3-r.3 for its libduckdb, and builds the driver.
source "$(dirname "$0")/../common/install.sh"

install_npm @duckdb/node-bindings-linux-x64@1.4.3-r.3
lib=$work/node_modules/@duckdb/node-bindings-linux-x64
build_driver "$here/driver.c" -L"$lib" -Wl,-rpath,"$lib" -lduckdb
