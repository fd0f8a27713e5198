#!/usr/bin/env bash
# Installs clang and the C++ headers.
source "$(dirname "$0")/../common/install.sh"

install_apt clang g++ python3
