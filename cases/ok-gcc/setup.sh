#!/usr/bin/env bash
# Installs gcc.
source "$(dirname "$0")/../common/install.sh"

install_apt gcc python3
