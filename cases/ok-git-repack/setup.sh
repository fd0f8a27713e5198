#!/usr/bin/env bash
# Installs git.
source "$(dirname "$0")/../common/install.sh"

install_apt git python3
