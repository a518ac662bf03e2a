# shellcheck shell=bash
# What the checks of the image and of the packages share. Source it from the repository's root. Needs curl and jq.

scratch=$(mktemp -d)
# A gateway that runs as another user must be able to reach its root, which is under here.
chmod 755 "$scratch"

cleanup() {
  local job
  for job in $(jobs -p); do
    kill "$job" 2>/dev/null || true
  done
  wait
  rm -rf "$scratch"
}
trap cleanup EXIT

# expect WHAT GOT WANT
expect() {
  if [[ $2 != "$3" ]]; then
    echo "$1: got '$2', want '$3'" >&2
    exit 1
  fi
  echo "ok: $1"
}

# await_line PID FILE PREFIX waits for the process to write such a line to the file, and prints the rest of it.
await_line() {
  local rest deadline=$((SECONDS + 60))
  until rest=$(sed -n "s/^$3//p" "$2" 2>/dev/null) && [[ -n $rest ]]; do
    if ! kill -0 "$1" || ((SECONDS > deadline)); then
      echo "No line starts with '$3' in: $(cat "$2")" >&2
      return 1
    fi
    sleep 0.1
  done
  echo "$rest"
}

# call PATH CURL_ARGUMENT... asks the gateway at $url, with $key if that is set.
url='' key=''
call() {
  curl --silent --show-error --fail-with-body --max-time 60 --noproxy '*' ${key:+--oauth2-bearer "$key"} "$url$1" "${@:2}"
}

# check_transaction GUARANTEE turns an order into an invoice.
check_transaction() {
  local order transaction
  call /v1/queues/orders/messages -d 'order 42' >/dev/null
  order=$(call '/v1/queues/orders/receive?wait=20s' -X POST | jq -r '.deliveries[0].id')
  transaction=$(jq -n --arg order "$order" '{commit: true, operations: [
    {op: "ack", delivery: $order}, {op: "send", queue: "invoices", body: "invoice for 42"}]}')
  expect "a transaction commits, $1" "$(call /v1/transactions -d "$transaction" | jq -r '"\(.state) \(.guarantee)"')" "COMMITTED $1"
  expect "its order is acked" "$(call "/v1/deliveries/$order" | jq -r .state)" ACK
  expect "its invoice arrives" "$(call '/v1/queues/invoices/next?wait=20s&lease=1s' -X POST)" "invoice for 42"
  expect "the page is served" "$(call / | grep -c '<title>stompgate</title>')" 1
}

# recipes prints each line of the commands in docs/install.md that claim to be run, after its heading and a tab.
recipes() {
  awk '/^```/ { inside = $0 == "```sh"; run = inside; next }
       !inside && sub(/^#+ /, "") { heading = $0 }
       /^# Not run by the tests/ { run = 0 }
       run { print heading "\t" $0 }' docs/install.md
}

# recipe HEADING prints the commands under it, for this machine's processor. If there are none, it prints one that fails.
recipe() {
  recipes | sed -n "s/amd64/$(go env GOHOSTARCH)/g; s/^$1\t//p" | grep . || echo "echo 'No commands under $1' >&2; exit 1"
}
