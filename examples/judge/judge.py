"""A small judge that knows nothing of canonid: python judge.py PROMPT_FILE"""

import sys
from pathlib import Path

from openai import OpenAI

CASES = [("2 + 2", "4"), ("7 * 6", "48"), ("10 - 3", "7")]

client = OpenAI()
prompt = Path(sys.argv[1]).read_text(encoding="utf-8")
for question, answer in CASES:
    completion = client.chat.completions.create(
        model="toy",
        temperature=0,
        messages=[{"role": "system", "content": prompt}, {"role": "user", "content": f"{question} = {answer}"}],
    )
    print(f"{question} = {answer}: {completion.choices[0].message.content}")
