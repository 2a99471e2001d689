#!/usr/bin/env bash
# Postgres with pgvector, for the vector driver's tests. The embedded server's copy of pgvector was compiled
# for AVX-512, and crashes on other processors.
set -euo pipefail

# One level down, so that its openssl and psql do not stand in for the system's.
folder="${REACH_TEST_TOOLS:-/opt/agent-reach-test-tools}/vector/server"
[ -f "$folder/lib/vector.so" ] && exit
micromamba create -q -y -p "$folder" -c conda-forge postgresql pgvector >/dev/null
