use std::io::Write;
use std::process::{ChildStdin, Stdio};

use super::{Agent, BackgroundProcess, Value, json};

/// A minimal JSON-RPC client for `git confer mcp`.
pub struct McpClient {
    pub server: BackgroundProcess,
    input: ChildStdin,
}

impl Agent {
    pub fn start_mcp_client(&self) -> McpClient {
        let mut command = self.build_command("mcp");
        command.stdin(Stdio::piped());
        let server = BackgroundProcess::spawn(command);
        let client = McpClient { input: server.take_stdin(), server };
        let params = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "0" } });
        client.send_request("initialize", params);
        client.send_message(json!({ "method": "notifications/initialized" }));
        client
    }
}

impl McpClient {
    pub fn send_message(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        (&self.input).write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    pub fn send_request(&self, method: &str, params: Value) -> Value {
        self.send_message(json!({ "id": 1, "method": method, "params": params }));
        self.server.read_event()["result"].take()
    }

    /// Returns the text of the tool's result: `Ok` only if `isError` is false.
    pub fn call_tool(&self, tool: &str, arguments: Value) -> Result<String, String> {
        let result = self.send_request("tools/call", json!({ "name": tool, "arguments": arguments }));
        let text = result["content"][0]["text"].as_str().unwrap_or("no result").to_owned();
        if result["isError"] == false { Ok(text) } else { Err(text) }
    }

    /// Closes the server's stdin.
    pub fn close(self) -> BackgroundProcess {
        self.server
    }
}
