#!/usr/bin/env bash
# Installs xz-utils.
source "$(dirname "$0")/../common/install.sh"

install_apt xz-utils python3
