// One call through the Node OpenAI SDK: node client.mjs [URL]
import { createRequire } from "node:module";

const { OpenAI } = createRequire(import.meta.url)("openai");
const request = { model: "gpt-4o-mini", messages: [{ role: "user", content: "hi" }] };
const completion = await new OpenAI({ baseURL: process.argv[2] }).chat.completions.create(request);
console.log(completion.choices[0].message.content);
