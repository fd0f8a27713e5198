#!/usr/bin/env bash
# Installs openjdk-17-jdk-headless.
source "$(dirname "$0")/../common/install.sh"

install_apt openjdk-17-jdk-headless python3
test -f "$work/Server.class" || javac -d "$work" "$here/Server.java"
