#!/bin/sh
# Records a judge, replays it, changes its prompt, and lets `compare` name the change.
# It needs `canonid` and `python` with the openai package, and no network or API key.
set -e
here=$(cd "$(dirname "$0")" && pwd)
[ -n "$TOY_MODEL" ] || exec python "$here/toy_model.py" sh "$0"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cp "$here/judge.py" "$here/prompt.txt" "$scratch"
cd "$scratch"

echo "== Record: three calls reach the model"
canonid run --mode record --name legacy -- python judge.py prompt.txt

echo "== Replay: the same verdicts, with no call and no key"
env -u OPENAI_API_KEY canonid run --mode replay --name replayed -- python judge.py prompt.txt
canonid compare legacy replayed

echo "== Change the prompt: compare names the change, and exits 1"
echo "Be strict." >> prompt.txt
canonid run --name new -- python judge.py prompt.txt
canonid compare legacy new --show-values || [ $? -eq 1 ]
