#!/usr/bin/env bash
# Installs @duckdb/node-bindings-linux-x64@1.3.4-alpha.27 for its libduckdb, and builds the driver.
source "$(dirname "$0")/../common/install.sh"

install_npm @duckdb/node-bindings-linux-x64@1.3.4-alpha.27
lib=$work/node_modules/@duckdb/node-bindings-linux-x64
build_driver "$here/../duckdb-prepared/driver.c" -L"$lib" -Wl,-rpath,"$lib" -lduckdb
