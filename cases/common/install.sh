# shellcheck shell=bash
# What each setup.sh sources. Its usage is: setup.sh WORKDIR
# Sets $here (the case's folder), $common and $work. No function installs again what is already there.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
common=$(cd "$here/../common" && pwd)
mkdir -p "${1:?usage: setup.sh WORKDIR}"
work=$(cd "$1" && pwd)

# install_apt PACKAGE...
install_apt() (
    installed=$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed || true)
    if ((installed >= $#)); then return; fi
    # Debian starts a server when it installs it, unless this file forbids that.
    policy=/usr/sbin/policy-rc.d
    if [[ ! -e $policy ]]; then
        trap 'rm -f "$policy"' EXIT
        printf '#!/bin/sh\nexit 101\n' >"$policy"
        chmod +x "$policy"
    fi
    apt-get -o DPkg::Lock::Timeout=600 update -q
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -qy --no-install-recommends "$@"
)

# fill_once FOLDER COMMAND...: the mark comes last, so an interrupted install starts afresh.
fill_once() {
    local folder=$1
    shift
    if [[ -e $folder/.installed ]]; then return; fi
    rm -rf "$folder"
    "$@"
    touch "$folder/.installed"
}

# install_conda SPEC...: into $work/env.
install_conda() {
    fill_once "$work/env" micromamba create -q -y -p "$work/env" -c conda-forge "$@"
}

# install_pip ARGUMENT...: wheels for Debian's Python, into $work/site.
install_pip() {
    install_apt python3 python3-pip
    fill_once "$work/site" /usr/bin/python3 -m pip install -q --disable-pip-version-check --root-user-action=ignore \
        --only-binary :all: --target "$work/site" "$@"
}

# install_npm SPEC...: into $work/node_modules.
install_npm() {
    fill_once "$work/node_modules" npm install --silent --no-audit --no-fund --ignore-scripts --no-package-lock --no-save \
        --prefix "$work" "$@"
}

# build_driver SOURCE [FLAG...]: C or C++, as $work/driver.
build_driver() {
    local compiler=gcc
    if [[ $1 == *.cpp ]]; then compiler=g++; fi
    install_apt "$compiler" libc6-dev
    "$compiler" -O2 -g -Wall -I"$common" -o "$work/driver" "$@"
}

# build_driver_on LIBRARY SOURCE: the same, with the flags that pkg-config gives for the library.
build_driver_on() {
    local flags
    install_apt pkgconf
    read -ra flags <<<"$(pkg-config --cflags --libs "$1")"
    build_driver "$2" "${flags[@]}"
}

# build_crate SOURCE DEPENDENCY...: as $work/target/release/driver. Each dependency is a line of Cargo.toml.
build_crate() {
    mkdir -p "$work/crate/src"
    cp "$1" "$work/crate/src/main.rs"
    cp "$common/pace.rs" "$work/crate/src/pace.rs"
    shift
    cat >"$work/crate/Cargo.toml" <<END
[package]
name = "driver"
version = "0.0.0"
edition = "2021"

[dependencies]
$(printf '%s\n' "$@")

[profile.release]
debug = true

[workspace]
END
    (cd "$work/crate" && cargo build -q --release --target-dir "$work/target")
}
