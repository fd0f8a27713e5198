#!/usr/bin/env bash
# Installs nginx.
source "$(dirname "$0")/../common/install.sh"

install_apt nginx python3
