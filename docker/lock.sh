#!/bin/sh
# Pins the images' packages, with hashes, from pyproject.toml. Needs uv.
# Pins that still fit are kept; pass --upgrade to move them all.
set -eu
cd "$(dirname "$0")/.."

lock() {
    name=$1
    shift
    uv pip compile --quiet --generate-hashes --no-header --no-annotate --only-binary :all: \
        --python-version 3.15 --python-platform x86_64-manylinux_2_36 \
        --output-file "docker/requirements/$name.txt" "$@"
}

lock cpu pyproject.toml --extra plot --extra parquet "$@"
lock cuda pyproject.toml --extra plot --extra parquet --extra cuda13 "$@"
printf 'hatchling\nuv\n' | lock build - "$@"
