#!/usr/bin/env bash
# Installs conda-forge's postgresql=15.2.
source "$(dirname "$0")/../common/install.sh"

install_conda postgresql=15.2
