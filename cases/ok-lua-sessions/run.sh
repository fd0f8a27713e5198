#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

export LUA_PATH="$common/?.lua;;"
run_driver /usr/bin/lua5.4 "$here/driver.lua"
