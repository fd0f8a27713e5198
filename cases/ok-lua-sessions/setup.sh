#!/usr/bin/env bash
# Installs Lua 5.4 with cjson, LPeg and LuaSocket.
source "$(dirname "$0")/../common/install.sh"

install_apt lua5.4 lua-cjson lua-lpeg lua-socket
