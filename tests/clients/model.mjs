// A mock of three model APIs on loopback, which a test steers line by line.
// It prints its address, then each request as JSON, and `closed` when stdin ends. A request waits for a line there:
// `{"tool": name, "args": {...}}` to call a tool (for Codex, in an optional `namespace`), or `{"text": words}` to end the turn.
// It is also the clients' proxy, and relays nothing: an attempt is printed as `{"stray": address}`.

import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { text as readAll } from "node:stream/consumers";

const anthropic = ({ tool, args, text }, id) => [
  {
    type: "message_start",
    message: { id, type: "message", role: "assistant", model: "mock", content: [], usage: { input_tokens: 1 } },
  },
  {
    type: "content_block_start",
    index: 0,
    content_block: tool ? { type: "tool_use", id, name: tool, input: {} } : { type: "text", text: "" },
  },
  {
    type: "content_block_delta",
    index: 0,
    delta: tool ? { type: "input_json_delta", partial_json: JSON.stringify(args) } : { type: "text_delta", text },
  },
  { type: "content_block_stop", index: 0 },
  { type: "message_delta", delta: { stop_reason: tool ? "tool_use" : "end_turn" }, usage: { output_tokens: 1 } },
  { type: "message_stop" },
];

const openai = ({ tool, namespace, args, text }, id) => [
  { type: "response.created", response: { id } },
  {
    type: "response.output_item.done",
    item: tool
      ? { type: "function_call", call_id: id, namespace, name: tool, arguments: JSON.stringify(args) }
      : { type: "message", id, role: "assistant", content: [{ type: "output_text", text }] },
  },
  { type: "response.completed", response: { id } },
];

const google = ({ tool, args, text }) => {
  const parts = [tool ? { functionCall: { name: tool, args } } : { text }];
  return [{ candidates: [{ content: { role: "model", parts }, finishReason: "STOP" }] }];
};

const apis = { "/v1/messages": anthropic, "/v1/responses": openai, ":streamGenerateContent": google };
const print = (object) => console.log(JSON.stringify(object));
const input = createInterface({ input: process.stdin });
const replies = input[Symbol.asyncIterator]();
input.on("close", () => process.stdout.write("closed\n", () => process.exit()));
let count = 0;

const server = createServer(async (request, response) => {
  const body = await readAll(request);
  const api = Object.entries(apis).find(([end]) => request.url.split("?")[0].endsWith(end))?.[1];
  if (!request.url.startsWith("/")) print({ stray: request.url });
  if (!request.url.startsWith("/") || !api) return response.writeHead(404).end();
  print(JSON.parse(body));
  const events = api(JSON.parse((await replies.next()).value), `mock_${++count}`);
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(events.map((it) => `${it.type ? `event: ${it.type}\n` : ""}data: ${JSON.stringify(it)}\n\n`).join(""));
});
server.on("connect", (request, socket) => {
  print({ stray: request.url });
  socket.destroy();
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
