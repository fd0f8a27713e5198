#!/usr/bin/env bash
# Installs conda-forge's nodejs=26.1.0.
source "$(dirname "$0")/../common/install.sh"

install_conda nodejs=26.1.0
