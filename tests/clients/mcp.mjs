// The official MCP client takes a request from send to done between two `git-confer mcp` servers.
// Usage: node mcp.mjs <alice's home> <alice's folder> <bob's home> <bob's folder>. It prints the request's id.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { resolve } from "node:path";

const require = createRequire(resolve(process.env.CONFER_CLIENTS, "package.json"));
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

async function connect(home, cwd) {
  const client = new Client({ name: "test", version: "0" });
  client.onerror = assert.ifError;
  const env = { ...process.env, HOME: home };
  await client.connect(new StdioClientTransport({ command: "git-confer", args: ["mcp"], cwd, env }));
  return client;
}

async function call(client, name, args = {}, isError = false) {
  const result = await client.callTool({ name, arguments: args });
  assert.equal(result.isError, isError, `${name}: ${JSON.stringify(result)}`);
  return result.content[0].text;
}

const framed = (words) => new RegExp(`⟦untrusted:[^]*${words}[^]*⟦end:`);
const alice = await connect(...process.argv.slice(2, 4));
const bob = await connect(...process.argv.slice(4, 6));

const { tools } = await bob.listTools();
assert.equal(tools.map((tool) => tool.name).sort().join(" "), "board claim finish inbox send thread wait who");
assert.match(await call(alice, "who"), /You are alice[^]*bob/);

const waiting = call(bob, "wait");
// A wait must not hold up the server's other calls.
assert.match(await call(bob, "board"), /no such requests/);
const [id] = (await call(alice, "send", { to: ["bob"], type: "request", text: "Port the parser" })).match(/\w{26}/);
const short = new RegExp(id.slice(-6));
assert.match(await waiting, short);
assert.match(await call(bob, "inbox"), framed("Port the parser"));
assert.match(await call(bob, "board", { ready: true }), short);
assert.match(await call(bob, "claim", { id }), framed("Port the parser"));
assert.match(await call(alice, "claim", { id }, true), /bob/);
await call(bob, "finish", { id, text: "It is ported" });
assert.match(await call(alice, "wait"), /call inbox/);
assert.match(await call(alice, "inbox"), framed("It is ported"));
assert.match(await call(alice, "thread", { id }), /Port the parser[^]*It is ported/);

await Promise.all([alice.close(), bob.close()]);
console.log(id);
