#!/usr/bin/env bash
# Installs the numpy 2.4.1 wheel for Debian's Python 3.11.
source "$(dirname "$0")/../common/install.sh"

install_pip --no-deps numpy==2.4.1
