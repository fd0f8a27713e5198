#!/usr/bin/env bash
# Installs conda-forge's perl=5.32.1.
source "$(dirname "$0")/../common/install.sh"

install_conda perl=5.32.1
