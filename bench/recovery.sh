#!/usr/bin/env bash
# Times replay, backup, restore and archives through the command line.
#
#   bench/recovery.sh replay EXECUTABLE [STORE]
#   bench/recovery.sh archives EXECUTABLE [OTHER_EXECUTABLE]
#
# Without a STORE, `replay` creates a store of a million messages, each with a receipt. `archives`
# imports and exports $MESSAGES messages (default 50000), and repeats that with OTHER_EXECUTABLE.
set -euo pipefail
mode=$1 executable=$(realpath "$2")
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT

# generate_archive FILE FIRST COUNT: writes an archive of COUNT 256-byte messages, numbered from
# FIRST. All are addressed to one agent, and each has a read receipt.
generate_archive() {
  awk -v first="$2" -v count="$3" 'BEGIN {
    id = "00000000-0000-8000-8000-%012x"
    printf "{\"exportRequestId\":\"" id "\",\"format\":\"agent-bridge.portable-archive\",", 0
    print "\"kind\":\"header\",\"version\":1,\"workspace\":\"default\"}"
    for (n = first; n < first + count; n++) {
      time = sprintf("2026-01-01T00:00:%02d.%06dZ", n / 1000000, n % 1000000)
      printf "{\"kind\":\"message\",\"message\":{\"atribReceiptId\":null,\"causationId\":null,"
      printf "\"content\":\"%0256d\",\"contentType\":\"text/plain\",\"correlationId\":null,", n
      printf "\"createdAt\":\"%s\",\"data\":null,\"deliveryPolicy\":{\"mode\":\"mailbox\"},", time
      printf "\"expiresAt\":null,\"id\":\"" id "\",\"idempotencyKey\":null,\"informedBy\":[],", n
      printf "\"metadata\":{},\"priority\":\"info\",\"project\":null,\"replyToId\":null,"
      print "\"source\":\"lead\",\"targets\":[\"worker\"],\"threadId\":null,\"type\":\"task\"}}"
      printf "{\"kind\":\"receipt\",\"receipt\":{\"messageId\":\"" id "\",", n
      printf "\"principal\":\"worker\",\"readAt\":\"%s\"}}\n", time
    }
  }' >"$1"
  local digest
  digest=$(sha256sum "$1" | cut -d' ' -f1)
  printf '{"digest":"sha256:%s","kind":"footer","messages":%s,"receipts":%s}\n' "$digest" "$3" "$3" >>"$1"
}

# measure_command LABEL COUNT ARGUMENT...: runs `program` once, and prints its time and COUNT per
# second. The memory and CPU figures exclude the store's background node.
measure_command() {
  env -i HOME="$home" PATH="$PATH" /usr/bin/time -o "$temp_directory/time" -f '%e %M %U %S' \
    "$program" "${@:3}" >"$temp_directory/output"
  awk -v label="$1" -v count="$2" \
    '{ printf "%-16s %7.2f s %10d a second %6d MiB %7.2f s of CPU\n",
      label, $1, count / $1, $2 / 1024, $3 + $4 }' "$temp_directory/time"
  # A node may still be writing its index, which must not slow the next command.
  sleep 1
}

# create_home PROGRAM: sets `program`, and sets `home` to a new HOME with an initialized store.
create_home() {
  program=$1 home=$(mktemp -d -p "$temp_directory")
  env -i HOME="$home" PATH="$PATH" "$program" init --provider local >/dev/null
}

umask 077
if [ "$mode" = replay ]; then
  create_home "$executable"
  store=${3:-$home/.agent-bridge/store}
  [ $# -gt 2 ] || for first in 1 250001 500001 750001; do
    generate_archive "$home/in" "$first" 250000
    measure_command import 250000 archive import --provider local --file "$home/in" --apply
  done
  event_count=$(env -i HOME="$home" "$executable" replay verify --db "$store" |
    awk '/"events"/ { sum += $2 } END { print sum }')
  echo "$event_count events"
  measure_command verify "$event_count" replay verify --db "$store"
  measure_command rebuild "$event_count" replay rebuild --db "$store"
  measure_command backup "$event_count" dr backup --provider local --source "$store" \
    --output "$home/bundle"
  measure_command "verify bundle" "$event_count" dr verify --bundle "$home/bundle"
  measure_command restore "$event_count" dr restore --provider local --bundle "$home/bundle" \
    --target "$home/new"
  exit
fi

message_count=${MESSAGES:-50000}
generate_archive "$temp_directory/in" 1 "$message_count"
for candidate in "$executable" "${@:3}"; do
  echo "$candidate"
  create_home "$candidate"
  measure_command import "$message_count" archive import --provider local \
    --file "$temp_directory/in" --apply
  measure_command export "$message_count" archive export --provider local --workspace default \
    --output "$home/out" --request-id 00000000-0000-8000-8000-000000000000
  cmp "$temp_directory/in" "$home/out"
done
