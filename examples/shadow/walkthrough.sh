#!/bin/sh
# A legacy agent refunds and closes tickets. Its replacement then runs in its shadow, and touches none.
# It needs `canonid` and `python`, and no network or API key.
set -e
here=$(cd "$(dirname "$0")" && pwd)
[ -n "$DESK_URL" ] || exec python "$here/toy_services.py" sh "$0"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"
desk=${DESK_URL#http://}

echo "== The legacy agent does the real work"
canonid run --name legacy --host "$desk" -- python "$here/agent.py" "Refund what came broken."

echo "== The replacement asks the model, but its writes are not sent"
canonid run --name new --host "$desk" --mode shadow -- python "$here/agent.py" "Refund what came broken, up to 50."

echo "== compare names the new prompt and the smaller refund, and exits 1"
canonid compare legacy new --show-values || [ $? -eq 1 ]
