"""A support agent that knows nothing of canonid: python agent.py PROMPT"""

import json
import os
import sys
from typing import Any
from urllib.request import urlopen


def send(url: str, body: object = None) -> Any:
    with urlopen(url, None if body is None else json.dumps(body).encode()) as response:
        return json.load(response)


desk, model = os.environ["DESK_URL"], os.environ["MODEL_URL"]
for ticket in send(f"{desk}/tickets"):
    messages = [{"role": "system", "content": sys.argv[1]}, {"role": "user", "content": ticket["text"]}]
    answer = send(f"{model}/v1/chat/completions", {"model": "toy", "temperature": 0, "messages": messages})
    refund = int(answer["choices"][0]["message"]["content"])
    if refund:
        send(f"{desk}/tickets/{ticket['id']}/refund", {"amount": refund})
    send(f"{desk}/tickets/{ticket['id']}/close", {})
    print(f"ticket {ticket['id']}: refunded {refund}, and closed")
