#!/usr/bin/env bash
# Applies this export to Neptune, and ends when Neptune has it. After a failure, run it again.
# usage: bash apply.sh https://NEPTUNE_ENDPOINT:8182 [CURL OPTIONS]
set -euo pipefail
shopt -s nullglob inherit_errexit
# SETTINGS
neptune=${1:?Give the address of Neptune, as in https://HOST:8182}
options=("${@:2}")
here=$(dirname "$0")

fail() { echo "$1" >&2 && exit 1; }

send() {
  local answer
  answer=$(curl --silent --show-error --fail-with-body "${options[@]}" "${@:2}" "${neptune%/}/$1") || fail "$answer"
  tr -d ' \n' <<<"$answer"
}

post() { send "$1" -H 'Content-Type: application/json' --data-binary @-; }

# Prints the status in which a load ended.
await() {
  local answer
  while true; do
    answer=$(send "loader/$1")
    [[ $answer =~ \"status\":\"(LOAD_[A-Z0-9_]+)\" ]] || fail "Neptune gave no status for the load $1: $answer"
    case ${BASH_REMATCH[1]} in
    LOAD_NOT_STARTED | LOAD_IN_QUEUE | LOAD_IN_PROGRESS) sleep "${POLL_SECONDS:-5}" ;;
    *) echo "${BASH_REMATCH[1]}" && return ;;
    esac
  done
}

queries=("$here"/delete/*.jsonl "$here"/labels/*.jsonl)
[ ${#queries[@]} = "$query_files" ] || fail "Copy the export's folders delete/ and labels/ beside this script."
if $has_data && grep -qE 'BUCKET/PREFIX|"(ROLE_ARN|REGION)"' "$here/request.json"; then
  fail "Fill in the capitals in $here/request.json."
fi

# The loader only queues. A delete that overtook an earlier load would miss its rows, and they would then appear.
listed=$(send loader)
[[ $listed =~ \"loadIds\":\[([^]]*)\] ]] || fail "Neptune gave no list of loads: $listed"
for id in ${BASH_REMATCH[1]//[\",]/ }; do
  await "$id" >/dev/null
done

for file in "${queries[@]}"; do
  [[ $file == "$here"/labels/* ]] && endpoint=opencypher || endpoint=$language
  while IFS= read -r body; do
    printf %s "$body" | post "$endpoint" >/dev/null
  done <"$file"
done

if $has_data; then
  queued=$(post loader <"$here/request.json")
  [[ $queued =~ \"loadId\":\"([^\"]+)\" ]] || fail "Neptune did not queue the load: $queued"
  id=${BASH_REMATCH[1]}
  status=$(await "$id")
  [ "$status" = LOAD_COMPLETED ] || fail "The load ended as $status. See ${neptune%/}/loader/$id?details=true&errors=true"
fi
echo "Neptune has this export."
