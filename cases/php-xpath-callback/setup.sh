#!/usr/bin/env bash
# Installs conda-forge's php=8.1.13.
source "$(dirname "$0")/../common/install.sh"

install_conda php=8.1.13
