#!/usr/bin/env bash
# Installs unbound.
source "$(dirname "$0")/../common/install.sh"

install_apt unbound python3
