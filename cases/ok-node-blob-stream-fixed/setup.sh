#!/usr/bin/env bash
# Installs conda-forge's nodejs=26.8.2.
source "$(dirname "$0")/../common/install.sh"

install_conda nodejs=26.8.2
