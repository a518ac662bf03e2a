#!/bin/sh
# Turns orders into invoices with curl and jq. Each order is acknowledged, and its invoice sent, in one transaction,
# so the worker can be killed at any moment without losing one. Run as many copies as you like.
#
#   examples/worker.sh            work until interrupted
#   examples/worker.sh --drain    stop when no order has come for 2 seconds
#
# GATEWAY_URL (http://127.0.0.1:8080), GATEWAY_TOKEN (none), ORDERS (orders) and INVOICES (invoices) configure it.
# An order is a JSON object. Anything else goes to the dead-letter queue, orders.dlq.
set -eu

gateway=${GATEWAY_URL:-http://127.0.0.1:8080}
orders=${ORDERS:-orders}
invoices=${INVOICES:-invoices}
max_tries=30

say() { printf 'worker: %s\n' "$*" >&2; }
die() { say "$*"; exit 1; }

case $* in
'') drain=false wait=5s ;;
--drain) drain=true wait=2s ;;
*) die "usage: worker.sh [--drain]" ;;
esac
for program in curl jq; do
	command -v "$program" >/dev/null || die "$program is not installed"
done

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
# A signal lets the orders in hand finish, so that they need not wait for their leases to end.
stopping=false
trap 'stopping=true' INT TERM

# In a file, the token stays out of the process list.
printf 'Content-Type: application/json\n' >"$scratch/headers"
[ -z "${GATEWAY_TOKEN:-}" ] || printf 'Authorization: Bearer %s\n' "$GATEWAY_TOKEN" >>"$scratch/headers"

explain() {
	if [ "$status" = 000 ]; then
		cat "$scratch/error"
	else
		jq -er '"\(.status) \(.code): \(.detail // error)"' "$scratch/answer" 2>/dev/null || echo "HTTP $status"
	fi
}

# post PATH BODY sets $status and fills $scratch/answer. It repeats a request that got no answer, or "later".
post() {
	tries=1
	while :; do
		status=$(printf %s "$2" | curl --silent --show-error --globoff --connect-timeout 5 --max-time 60 \
			--header "@$scratch/headers" --data-binary @- --output "$scratch/answer" --write-out '%{http_code}' \
			--url "${gateway%/}$1" 2>"$scratch/error") || status=000
		case $status in
		000 | 408 | 429 | 502 | 503) ;;
		*) return ;;
		esac
		! $stopping || { say "stopped; any unfinished order will be offered again"; exit 0; }
		[ "$tries" -lt "$max_tries" ] || die "gave up on $gateway after $tries tries: $(explain)"
		say "trying again: $(explain)"
		tries=$((tries + 1))
		sleep 1 || :
	done
}

# One line for each delivery: its id, what becomes of it, and the request that does so. The transaction is named after
# the delivery, which makes repeating it safe. The order goes into the invoice as text, because jq may round numbers.
# shellcheck disable=SC2016 # $invoices is jq's
plan='
def is_order: .encoding == "utf8" and (try (.body | fromjson | type == "object") catch false);
def invoice: "{\"invoice\":\("INV-" + .message_id | tojson),\"for\":\(.body)}";
.deliveries[] |
if is_order then
	["invoiced", {op: "ack", delivery: .id},
		{op: "send", queue: $invoices, content_type: "application/json", body: (invoice | if type == "string" then . else tojson end),
			correlation_id: (.message_id | if utf8bytelength <= 255 then . else null end)}]
else
	["rejected", {op: "nack", delivery: .id, requeue: false, reason: "is_order did not accept it"}]
end |
"\(.[1].delivery) \(.[0]) \({id: ("order-" + .[1].delivery), commit: true, operations: .[1:]} | tojson)"'

receive="/v1/queues/$(jq -rn --arg name "$orders" '$name | @uri')/receive?max=10&wait=$wait"
invoiced=0 rejected=0 guarantee=''
while ! $stopping; do
	post "$receive" ''
	[ "$status" = 200 ] || die "cannot receive from $orders: $(explain)"
	jq -r --arg invoices "$invoices" "$plan" "$scratch/answer" >"$scratch/plan" || die "cannot read the answer of $gateway"
	if $drain && [ ! -s "$scratch/plan" ]; then
		break
	fi
	while read -r delivery fate request; do
		post /v1/transactions "$request"
		case $status,$fate in
		200,invoiced)
			invoiced=$((invoiced + 1))
			before=$guarantee guarantee=$(jq -r .guarantee "$scratch/answer")
			[ "$guarantee" = "$before" ] || say "committing $guarantee"
			;;
		200,rejected) rejected=$((rejected + 1)) ;;
		410,*) say "the lease was lost; unless it was finished, the order will be offered again: $(explain)" ;;
		# Never send the invoice again here: it may be out. If the ack did not take effect, the order comes back.
		504,*) say "the outcome is unknown: $(explain)" ;;
		# The fault is ours, and would use up the attempts of every order. Those in hand return as their leases end.
		400,* | 401,* | 403,* | 404,*) die "cannot send to $invoices: $(explain)" ;;
		*)
			say "putting an order back: $(explain)"
			post "/v1/deliveries/$delivery/nack?delay=5s" ''
			[ "$status" = 200 ] || say "it will return when its lease ends: $(explain)"
			;;
		esac
	done <"$scratch/plan"
done
echo "invoiced $invoiced, rejected $rejected"
