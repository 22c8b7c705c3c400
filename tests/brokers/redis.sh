#!/usr/bin/env bash
# Redis, for pub/sub and streams. PORT is plain; PORT+1 is TLS and wants a client certificate.
# Anyone may do anything, but for the user `limited`, who has only the names that start with `open-`.
# With TEST_SYNC_WRITES=true, a write is synced before its answer. TEST_REDIS_SETTING is one more line of its config.
# With TEST_REDIS_SENTINEL=true it is a Sentinel that watches nothing. A cluster node has its bus on PORT+2.
set -euo pipefail
# shellcheck source=tests/brokers/lib.sh
source "$(dirname "$0")/lib.sh"

verb=$1 dir=${2-} port=${3-}
password=s3cret:p@ss
fsync=everysec
[[ ${TEST_SYNC_WRITES-} != true ]] || fsync=always

case $verb in
  install)
    need_package redis-server redis-server
    ;;
  run)
    if [[ ${TEST_REDIS_SENTINEL-} == true ]]; then
      printf 'bind 127.0.0.1\nport %s\ndir "%s"\n' "$port" "$dir" >"$dir/sentinel.conf"
      exec redis-server "$dir/sentinel.conf" --sentinel
    fi
    make_certificates "$dir/tls"
    cat >"$dir/redis.conf" <<END
bind 127.0.0.1
port $port
dir "$dir"
save ""
appendonly yes
appendfsync $fsync
tls-port $((port + 1))
cluster-port $((port + 2))
tls-ca-cert-file "$dir/tls/ca.pem"
tls-cert-file "$dir/tls/server.pem"
tls-key-file "$dir/tls/server.key"
user limited on >$password ~open-* resetchannels &open-* +@all -@admin -@dangerous
${TEST_REDIS_SETTING-}
END
    exec redis-server "$dir/redis.conf"
    ;;
  ready)
    [[ $(redis-cli -h 127.0.0.1 -p "$port" ping 2>&1) == PONG ]]
    ;;
  env)
    echo "TEST_REDIS_URL=redis://127.0.0.1:$port"
    echo "TEST_REDIS_TLS_URL=rediss://127.0.0.1:$((port + 1))"
    echo "TEST_REDIS_CERTIFICATES=$dir/tls"
    echo "TEST_REDIS_PASSWORD=$password"
    ;;
  *)
    echo "usage: $0 install | run DIR PORT | ready DIR PORT | env DIR PORT" >&2
    exit 2
    ;;
esac
