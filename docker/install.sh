#!/bin/sh
# Usage: install.sh cpu|cuda PREFIX
# An image's install steps, apart from the Dockerfile so that check.sh can replay them.
# Makes the environment PREFIX/venv, and compiles the loops into $NUMBA_CACHE_DIR.
set -eu
flavour=$1
venv=$2/venv
: "${NUMBA_CACHE_DIR:?must name the folder for compiled loops}"
cd "$(dirname "$0")/.."
tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT

python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --require-hashes -r docker/requirements/build.txt
"$tools/bin/hatchling" build --target wheel --directory "$tools/dist"

python3 -m venv --without-pip "$venv"
install() { "$tools/bin/uv" pip install --quiet --python "$venv" "$@"; }
install --require-hashes --only-binary :all: -r "docker/requirements/$flavour.txt"
install --no-deps "$tools"/dist/*.whl
"$tools/bin/uv" pip check --python "$venv"

"$venv/bin/gpusvm" warmup
