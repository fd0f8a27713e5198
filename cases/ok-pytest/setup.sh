#!/usr/bin/env bash
# Installs python3-pytest.
source "$(dirname "$0")/../common/install.sh"

install_apt python3-pytest python3
