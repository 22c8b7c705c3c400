#!/usr/bin/env bash
# Mosquitto. PORT is plain; PORT+1 is TLS and wants a client certificate; PORT+2 stops at QoS 1.
# Anyone may do anything, but for the user `limited`, who has only the topics under `open/`.
# Its limits are the stock ones. TEST_MQTT_SETTING is more lines of its config.
# With TEST_MQTT_REFUSE_UNSUBSCRIBE=true, the dynamic security plugin refuses every UNSUBSCRIBE.
set -euo pipefail
# shellcheck source=tests/brokers/lib.sh
source "$(dirname "$0")/lib.sh"

verb=$1 dir=${2-} port=${3-}
password=s3cret:p@ss

case $verb in
  install)
    need_package mosquitto mosquitto
    need_package mosquitto_pub mosquitto-clients
    ;;
  run)
    make_certificates "$dir/tls"
    mosquitto_passwd -c -b "$dir/passwords" limited "$password"
    cat >"$dir/acl" <<'END'
topic readwrite #
topic read $SYS/#
user limited
topic readwrite open/#
END
    access="acl_file $dir/acl"
    if [[ ${TEST_MQTT_REFUSE_UNSUBSCRIBE-} == true ]]; then
      echo '{"clients": [], "defaultACLAccess": {"publishClientSend": true, "publishClientReceive": true,
        "subscribe": true, "unsubscribe": false}}' >"$dir/security.json"
      access="plugin $(echo /usr/lib/*/mosquitto_dynamic_security.so)
plugin_opt_config_file $dir/security.json"
    fi
    cat >"$dir/mosquitto.conf" <<END
user $(id -un)
allow_anonymous true
password_file $dir/passwords
$access
set_tcp_nodelay true
sys_interval 1
persistence_location $dir/
${TEST_MQTT_SETTING-}

listener $port 127.0.0.1

listener $((port + 1)) 127.0.0.1
cafile $dir/tls/ca.pem
certfile $dir/tls/server.pem
keyfile $dir/tls/server.key
require_certificate true

listener $((port + 2)) 127.0.0.1
max_qos 1
END
    exec mosquitto -c "$dir/mosquitto.conf"
    ;;
  ready)
    mosquitto_pub -h 127.0.0.1 -p "$port" -q 1 -t ready -n 2>/dev/null
    ;;
  env)
    echo "TEST_MQTT_URL=mqtt://127.0.0.1:$port"
    echo "TEST_MQTT_TLS_URL=mqtts://127.0.0.1:$((port + 1))"
    echo "TEST_MQTT_QOS1_URL=mqtt://127.0.0.1:$((port + 2))"
    echo "TEST_MQTT_CERTIFICATES=$dir/tls"
    echo "TEST_MQTT_PASSWORD=$password"
    ;;
  *)
    echo "usage: $0 install | run DIR PORT | ready DIR PORT | env DIR PORT" >&2
    exit 2
    ;;
esac
