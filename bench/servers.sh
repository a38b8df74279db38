# shellcheck shell=bash
# Starts each system under test on loopback, with an empty store and every write synced.
# Each start_* function sets `system` (the name in reports), `pids` (the server's processes) and
# `loadgen_arguments` (the load generator's driver and address).

peers_directory=$PWD/target/peers

install_peers() {
  ensure_program jq jq
  ensure_program curl curl
  ensure_program strace strace
  install_python_tools psutil matplotlib
  PATH=$peers_directory/bin:$peers_directory/usr/sbin:$PATH
  # conda-forge's Redis is newer and faster than Debian's.
  if [ ! -x "$peers_directory/bin/redis-server" ] && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$peers_directory" --channel conda-forge redis-server \
      >/dev/null
  fi
  ensure_program redis-server redis-server
  command -v nats-server >/dev/null || unpack_nats
}

# NATS supports fsync before replying only from 2.10. Debian 13's package has that version, and also
# runs on Debian 12.
unpack_nats() {
  local apt_options=(-qq -o Dir::Etc::SourceList="$peers_directory/sources.list"
    -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$peers_directory/lists" -o Dir::Cache="$peers_directory/cache")
  mkdir -p "$peers_directory"/{lists,cache}
  # shellcheck disable=SC2016
  echo "deb $(apt-get indextargets --format '$(SITE)' 'Label: Debian' | head -n 1) trixie main" \
    >"$peers_directory/sources.list"
  apt-get "${apt_options[@]}" update
  (cd "$peers_directory" && apt-get "${apt_options[@]}" download nats-server &&
    dpkg -x nats-server_*.deb .)
}

wait_for_port() {
  for _ in $(seq 100); do
    if (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; then return; fi
    sleep 0.1
  done
  return 1
}

start_redis() {
  local port
  port=$(find_free_port)
  "${server_wrapper[@]}" redis-server --bind 127.0.0.1 --port "$port" --dir "${temp_directory:?}" \
    --appendonly yes --appendfsync always --save '' >/dev/null &
  system="Redis Streams" pids=$! loadgen_arguments=(redis --url "127.0.0.1:$port")
  wait_for_port "$port"
}

start_nats() {
  local port
  port=$(find_free_port)
  echo "listen: \"127.0.0.1:$port\", jetstream { store_dir: \"$temp_directory\", sync_interval: always }" \
    >"$temp_directory/nats.conf"
  nats-server --config "$temp_directory/nats.conf" 2>/dev/null &
  system="NATS JetStream" pids=$! loadgen_arguments=(nats --url "127.0.0.1:$port")
  wait_for_port "$port"
}

get_postgres_pid() {
  head -n 1 "${postgres_directory:?}/data/postmaster.pid"
}

start_skip_locked() {
  start_postgres -c shared_buffers=256MB
  system="PostgreSQL SKIP LOCKED" pids=$(get_postgres_pid)
  loadgen_arguments=(postgres --url "$(get_database_url admin postgres)")
}

# export_tokens FILE: from the credentials FILE, exports the tokens of every `alice` as
# PUBLISHER_TOKEN and those of every `bob` as WORKER_TOKEN.
export_tokens() {
  PUBLISHER_TOKEN=$(jq -r '[.principals[] | select(.agent == "alice").token] | join(",")' "$1")
  WORKER_TOKEN=$(jq -r '[.principals[] | select(.agent == "bob").token] | join(",")' "$1")
  export PUBLISHER_TOKEN WORKER_TOKEN
}

start_bridge_gateway() {
  start_gateway --no-rate-limits
  system="Agent Bridge" pids=${gateway_pid:?}
  loadgen_arguments=(bridge --url "${gateway_url:?}" --queue bob)
}

start_bridge() {
  start_bridge_gateway
  provision_credentials team/{alice,bob}/full >"$temp_directory/credentials.json"
  export_tokens "$temp_directory/credentials.json"
}

start_cluster() {
  start_postgres -c shared_buffers=256MB
  create_database bridge
  start_bridge
  system="Agent Bridge on PostgreSQL" pids+=,$(get_postgres_pid)
}

start_reference() {
  local port
  port=$(find_free_port)
  # Under root, the reference's PostgreSQL runs as another user, which must traverse this directory.
  chmod o+x "$temp_directory"
  "${reference_script:?}" start "$temp_directory/reference" "$(find_free_port)" "$port" \
    --no-rate-limits >/dev/null
  jq '.principals |= map(select(.workspace == "alpha"))' "$temp_directory/reference/credentials.json" \
    >"$temp_directory/credentials.json"
  export_tokens "$temp_directory/credentials.json"
  pids=$(<"$temp_directory/reference/gateway.pid")
  pids+=,$(head -n 1 "$temp_directory/reference/pg/data/postmaster.pid")
  # shellcheck disable=SC2034
  system="The reference" loadgen_arguments=(reference --url "127.0.0.1:$port" --queue bob)
}

# Stops every server that was started, and deletes its data.
stop_servers() {
  jobs -p | xargs -r kill
  wait
  stop_postgres
  if [ -d "$temp_directory/reference" ]; then "$reference_script" stop "$temp_directory/reference"; fi
  # shellcheck disable=SC2034
  postgres_directory='' backend_env=() server_wrapper=()
  find "$temp_directory" -mindepth 1 -delete
}
