#!/usr/bin/env bash
# The programs that the manual's examples name, and the browser.
set -euo pipefail
# shellcheck source=tests/brokers/lib.sh
source "$(dirname "$0")/../brokers/lib.sh"

case ${1:?usage: programs.sh install | env} in
install)
  for program in chromium curl jq nginx; do need_package "$program" "$program"; done
  need_package dpkg-shlibdeps dpkg-dev
  need_package systemd-analyze systemd
  ;;
env)
  echo "TEST_CHROMIUM=$(command -v chromium)"
  echo "TEST_NGINX=$(command -v nginx)"
  ;;
esac
