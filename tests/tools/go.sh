#!/usr/bin/env bash
# The Go program in tests/clients. Its SDK is the newest that Debian's Go can build.
set -euo pipefail
# shellcheck source=tests/brokers/lib.sh
source "$(dirname "$0")/../brokers/lib.sh"

client=$CACHE/go/client

case ${1:?usage: go.sh install | env} in
install)
  need_package go golang-go
  cd "$(dirname "$0")/../clients/programs/go"
  with_lock go go build -buildvcs=false -o "$client"
  ;;
env)
  echo "TEST_GO_CLIENT=$client"
  ;;
esac
