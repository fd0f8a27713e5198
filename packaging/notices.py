"""Prints the licences of the crates and npm packages that go into the programs."""

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
TARGETS = ["x86_64-unknown-linux-gnu", "x86_64-pc-windows-gnu"]
NOTICE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)
# It bundles the page, and is not in it.
BUNDLER = "esbuild"

# A package's name and version, its licence, and its folder.
Package = tuple[str, str, Path]


def run(*command: str, folder: Path = REPOSITORY) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def crates(target: str) -> Iterator[Package]:
    tree = ["tree", "--quiet", "--locked", "--workspace", "--edges=normal,no-proc-macro", "--prefix=none"]
    linked = {" ".join(line.split()[:2]) for line in run("cargo", *tree, "--target", target).splitlines()}
    metadata = run("cargo", "metadata", "--quiet", "--locked", "--format-version=1", "--filter-platform", target)
    for crate in json.loads(metadata)["packages"]:
        if crate["source"] and f"{crate['name']} v{crate['version']}" in linked:
            yield f"{crate['name']} {crate['version']}", crate["license"] or "", Path(crate["manifest_path"]).parent


def npm_packages(scratch: Path) -> Iterator[Package]:
    for name in ["package.json", "package-lock.json"]:
        shutil.copy(REPOSITORY / "web" / name, scratch)
    run("npm", "ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", folder=scratch)
    for path, package in json.loads((scratch / "package-lock.json").read_bytes())["packages"].items():
        if path and BUNDLER not in path and (scratch / path).is_dir():
            yield f"{path.split('node_modules/')[-1]} {package['version']}", package.get("license", ""), scratch / path


def main() -> None:
    users: dict[str, list[str]] = {}
    print("unbury contains the following software. The licence texts come after the list.\n")
    with tempfile.TemporaryDirectory() as scratch:
        packages = {crate for target in TARGETS for crate in crates(target)} | set(npm_packages(Path(scratch)))
        for name, licence, folder in sorted(packages):
            print(f"{name}: {licence}")
            # A crate that wraps a C library has that one's licence a folder down.
            for file in sorted([*folder.glob("*"), *folder.glob("*/LICENSE*")]):
                if file.is_file() and NOTICE.match(file.name):
                    users.setdefault(file.read_text("utf-8", "replace").strip(), []).append(name)
    for text, names in users.items():
        print(f"\n{'=' * 80}\n{', '.join(dict.fromkeys(names))}\n\n{text}")


if __name__ == "__main__":
    main()
