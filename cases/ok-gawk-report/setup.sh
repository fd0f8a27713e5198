#!/usr/bin/env bash
# Installs gawk.
source "$(dirname "$0")/../common/install.sh"

install_apt gawk python3
