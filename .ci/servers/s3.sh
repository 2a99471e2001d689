#!/usr/bin/env bash
# MinIO, for the file driver's tests of S3.
set -euo pipefail

folder="${REACH_TEST_TOOLS:-/opt/agent-reach-test-tools}/s3"
[ -x "$folder/bin/minio" ] && exit
micromamba create -q -y -p "$folder" -c conda-forge 'minio-server>=2025' >/dev/null
