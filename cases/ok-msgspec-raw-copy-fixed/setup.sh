#!/usr/bin/env bash
# Installs msgspec==0.19.0 for Debian's Python 3.11.
source "$(dirname "$0")/../common/install.sh"

install_pip msgspec==0.19.0
