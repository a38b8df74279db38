//! MCP arguments and JSON-RPC messages as hosts and models send them, on both transports.

use serde_json::{Value, json};

use crate::support::*;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

/// Sends raw bytes as the agent `me`.
enum Client {
    Stdio(McpServer),
    Http { gateway: Gateway, token: String },
}

impl Client {
    fn start_stdio(home: &Home) -> Self {
        Self::Stdio(home.start_mcp_server("--as me"))
    }

    fn start_http(home: &Home) -> Self {
        let token = home.create_token("default", "me").secret;
        Self::Http { gateway: Gateway::start(home, "--no-rate-limits"), token }
    }

    fn send_request(&mut self, request: &[u8]) -> Value {
        match self {
            Self::Stdio(server) => {
                server.process.write_stdin([request, b"\n"].concat());
                server.read_response()
            }
            Self::Http { gateway, token } => {
                let builder = create_http_agent().post(format!("{}/mcp", gateway.url));
                let response = builder
                    .header("authorization", format!("Bearer {token}"))
                    .header("content-type", "application/json")
                    .header("accept", "application/json, text/event-stream")
                    .send(request);
                serde_json::from_reader(response.unwrap().into_body().into_reader()).unwrap()
            }
        }
    }

    #[track_caller]
    fn get_result(&mut self, tool: &str, arguments: impl ToString) -> Value {
        let response = self.send_request(build_request(tool, &arguments.to_string()).as_bytes());
        assert!(response["id"] == 7 && response["error"].is_null(), "{response}");
        response["result"].clone()
    }

    #[track_caller]
    fn call_tool(&mut self, tool: &str, arguments: impl ToString) -> Value {
        expect_tool_success(self.get_result(tool, arguments))
    }

    /// Asserts that the call fails with `invalid_input`, and that the error contains `expected`.
    #[track_caller]
    fn assert_invalid(&mut self, tool: &str, arguments: impl ToString, expected: &str) {
        let result = self.get_result(tool, arguments);
        assert_contains(expect_tool_error(&result, "invalid_input"), expected);
    }

    #[track_caller]
    fn assert_nothing_sent(&mut self) {
        assert_eq!(self.call_tool("history", json!({"mailbox": "sent"}))["messages"], json!([]));
    }
}

/// The id comes last, as the TypeScript SDK writes it.
fn build_request(tool: &str, arguments: &str) -> String {
    let parameters = format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#);
    format!(r#"{{"method":"tools/call","params":{parameters},"jsonrpc":"2.0","id":7}}"#)
}

fn run_on_both_transports(test: impl Fn(&mut Client)) {
    for start_client in [Client::start_stdio, Client::start_http] {
        let home = Home::new();
        test(&mut start_client(&home));
    }
}

#[test]
fn host_argument_is_dropped() {
    run_on_both_transports(|client| {
        client.call_tool("presence", json!({"wait_for_previous": true}));
        let data = json!({"wait_for_previous": 1});
        let arguments =
            json!({"type": "note", "content": "text", "data": data, "wait_for_previous": false});
        assert_eq!(client.call_tool("send", arguments)["message"]["data"], data);
    });
}

#[test]
fn misspelled_argument_is_rejected() {
    run_on_both_transports(|client| {
        for (name, value) in [("targts", r#"["peer"]"#), ("threadID", "")] {
            let arguments = json!({"type": "note", "content": "text", name: value});
            client.assert_invalid("send", arguments, name);
        }
        client.assert_nothing_sent();
    });
}

#[test]
fn encoded_values_are_decoded() {
    run_on_both_transports(|client| {
        let policy = json!({"mode": "leased", "maxAttempts": "3", "notBefore": ""}).to_string();
        let arguments = json!({
            "type": "note", "content": "text", "targets": r#" ["me"]"#, "deliveryPolicy": policy,
        });
        let first = client.call_tool("send", arguments)["message"].clone();
        assert_eq!(first["targets"], json!(["me"]));
        assert_eq!(first["deliveryPolicy"]["maxAttempts"], 3);

        let arguments =
            json!({"kind": "note", "content": "text", "targets": r#"["me"]"#, "threadId": ""});
        let second = client.call_tool("post_context", arguments)["message"].clone();
        assert_eq!(second["targets"], json!(["me"]));

        let filter = json!({"types": r#"["note"]"#, "limit": "1", "latest": "true", "waitMs": "0"});
        for arguments in [filter.clone(), filter.to_string().into()] {
            assert_eq!(client.call_tool("history", arguments)["messages"], json!([second]));
        }
    });
}

#[test]
fn invalid_encoded_values_are_rejected() {
    run_on_both_transports(|client| {
        client.assert_invalid("history", json!({"types": r#"["note""#}), "types");
        client.assert_invalid("history", json!({"limit": "many"}), "limit");
        client.assert_invalid("wait", json!({"waitMs": "50001"}), "waitMs");
        client.assert_invalid("history", "[]", "arguments");
    });
}

#[test]
fn empty_optional_string_is_absent() {
    run_on_both_transports(|client| {
        let arguments = json!({
            "type": "note", "content": "text", "targets": ["me"],
            "threadId": "", "expiresAt": "", "priority": "", "deliveryPolicy": "",
        });
        let message = client.call_tool("send", arguments)["message"].clone();
        assert_eq!(message.get("threadId"), None);
        let filter = json!({"cursor": "", "source": "", "limit": "", "types": ""});
        assert_eq!(client.call_tool("history", filter)["messages"], json!([message]));
    });
}

#[test]
fn empty_recipient_is_rejected() {
    run_on_both_transports(|client| {
        for (tool, name) in [
            ("send", "targets"),
            ("ask", "target"),
            ("post_context", "target_agents"),
            ("post_context", "targets"),
            ("post_context", "targetAgents"),
            ("post_context", "to"),
        ] {
            let type_key = if tool == "post_context" { "kind" } else { "type" };
            client.assert_invalid(tool, json!({type_key: "note", "content": "c", name: ""}), name);
        }
        client.assert_nothing_sent();
    });
}

#[test]
fn content_data_and_payload_are_unaltered() {
    run_on_both_transports(|client| {
        for data in [json!(""), json!("5"), json!(r#"{"a":1}"#), json!({"a": "", "b": null})] {
            for (tool, type_key, data_key) in
                [("send", "type", "data"), ("post_context", "kind", "payload")]
            {
                let arguments = json!({type_key: "note", "content": "[1, 2]", data_key: data});
                let message = client.call_tool(tool, arguments)["message"].clone();
                assert_eq!((as_str(&message["content"]), &message["data"]), ("[1, 2]", &data));
            }
        }
    });
}

#[test]
fn json_that_http_rejects_is_rejected() {
    run_on_both_transports(|client| {
        let nested = format!(r#"{{"a":{}{}}}"#, "[".repeat(300), "]".repeat(300));
        for json in [
            r#"{"id":18446744073709551617}"#,
            r#"{"a":[{"id":1,"\u0069d":2}]}"#,
            r#"{"a":1e999}"#,
            r#"{"a":"\ud83d"}"#,
            &nested,
        ] {
            for (tool, name, value) in [
                ("send", "data", json),
                ("send", "metadata", json),
                ("post_context", "payload", json),
                ("post_context", "metadata", json),
                ("post_context", "metadata", &json!(json).to_string()),
            ] {
                let type_key = if tool == "post_context" { "kind" } else { "type" };
                let arguments = format!(r#"{{"{type_key}":"t","content":"c","{name}":{value}}}"#);
                client.assert_invalid(tool, arguments, name);
            }
        }
        client.assert_nothing_sent();
    });
}

#[test]
fn duplicate_argument_is_rejected() {
    run_on_both_transports(|client| {
        for (members, key) in [
            (r#""targets":["peer"],"targets":null"#, "targets"),
            (r#""deliveryPolicy":{"mode":"leased","mode":"mailbox"}"#, "mode"),
        ] {
            let arguments = format!(r#"{{"type":"note","content":"text",{members}}}"#);
            client.assert_invalid("send", arguments, key);
        }
        client.assert_nothing_sent();
    });
}

#[test]
fn unpaired_surrogate_fails_only_in_arguments() {
    run_on_both_transports(|client| {
        client.assert_invalid("send", r#"{"type":"note","content":"a\ud83d"}"#, "surrogate");
        let request = build_request("presence", r#"{},"_meta":{"title":"\ud83d"}"#);
        assert_eq!(client.send_request(request.as_bytes())["result"]["isError"], false);
    });
}

#[test]
fn invalid_request_gets_an_error_with_its_id() {
    run_on_both_transports(|client| {
        let request = build_request("send", r#"{"type":"note","content":"caf?"}"#);
        let latin1_request = request.bytes().map(|byte| if byte == b'?' { 0xE9 } else { byte });
        for (request, code) in [
            (latin1_request.collect::<Vec<u8>>(), PARSE_ERROR),
            (build_request("presence", r#"{},"arguments":{}"#).into(), INVALID_REQUEST),
            (request.replace("2.0", "1.0").into(), INVALID_REQUEST),
        ] {
            let response = client.send_request(&request);
            assert!(response["id"] == 7 && response["error"]["code"] == code, "{response}");
        }
        client.assert_nothing_sent();
    });
}

#[test]
fn malformed_line_gets_an_error() {
    let home = Home::new();
    let mut client = Client::start_stdio(&home);
    let oversized = format!(r#"{{"id":3,"method":"ping","params":"{}"}}"#, "x".repeat(17 << 20));
    for (line, id, code) in [
        (r#"{"id":"a","method":"ping","params":{"#, json!("a"), PARSE_ERROR),
        (r#"{"method":"ping","id":12"#, Value::Null, PARSE_ERROR),
        ("garbage", Value::Null, PARSE_ERROR),
        (&oversized, json!(3), INVALID_REQUEST),
    ] {
        let response = client.send_request(line.as_bytes());
        assert!(response["id"] == id && response["error"]["code"] == code, "{response}");
    }
    client.call_tool("presence", "null");
}

#[test]
fn only_requests_get_responses() {
    let home = Home::new();
    let mut server = home.start_mcp_server("--as me");
    server.process.write_stdin(b"\r\n{\"method\":\"notifications/x\",\"params\":\"\xe9\"}\n");
    server.process.write_stdin(b"{\"id\":1,\"result\":\"\xe9\"}\n");
    // The last request has a byte-order mark and no newline.
    server.process.write_stdin(format!("\u{feff}{}", build_request("presence", "{}")));
    server.process.close_stdin();
    let response = server.read_response();
    assert!(response["id"] == 7 && response["result"]["isError"] == false, "{response}");
}
