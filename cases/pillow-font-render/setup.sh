#!/usr/bin/env bash
# Installs pillow==10.1.0 for Debian's Python 3.11.
source "$(dirname "$0")/../common/install.sh"

install_pip pillow==10.1.0
