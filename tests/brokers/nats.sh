#!/usr/bin/env bash
# NATS with JetStream. The gateway does not speak it: it is a baseline of `loadtest`.
# It is built from source, since Debian 12's is too old to sync a message before acknowledging it.
set -euo pipefail
# shellcheck source=tests/brokers/lib.sh
source "$(dirname "$0")/lib.sh"

verb=$1 dir=${2-} port=${3-}
version=v2.15.3
home=$CACHE/nats-$version

case $verb in
  install)
    need_package go golang-go
    [[ -x $home/nats-server ]] || GOBIN=$home with_lock go go install "github.com/nats-io/nats-server/v2@$version"
    ;;
  run)
    exec "$home/nats-server" --addr 127.0.0.1 --port "$port" --jetstream --store_dir "$dir"
    ;;
  ready)
    read -r -t 5 greeting <"/dev/tcp/127.0.0.1/$port"
    [[ $greeting == INFO* ]]
    ;;
  env)
    echo "LOADTEST_NATS_SERVER=$home/nats-server"
    [[ -z $port ]] || echo "TEST_NATS_URL=nats://127.0.0.1:$port"
    ;;
  *)
    echo "usage: $0 install | run DIR PORT | ready DIR PORT | env DIR PORT" >&2
    exit 2
    ;;
esac
