#!/usr/bin/env bash
# Installs the ujson 5.11.0 wheel for Debian's Python 3.11.
source "$(dirname "$0")/../common/install.sh"

install_pip --no-deps ujson==5.11.0
