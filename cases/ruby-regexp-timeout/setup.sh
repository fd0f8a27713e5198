#!/usr/bin/env bash
# Installs conda-forge's ruby=3.3.3.
source "$(dirname "$0")/../common/install.sh"

install_conda ruby=3.3.3
