//! `search`: matching, filters and paging.

use serde_json::json;

use crate::support::*;

#[test]
fn normalization_forms_match_each_other() {
    let home = Home::new();
    let forms = ["na\u{ef}ve", "nai\u{308}ve"];
    for content in forms.into_iter().chain(["naive"]) {
        home.run(&format!("send --as lead {content}"));
    }
    for query in forms {
        let page = home.run(&format!("search --as lead {query}"));
        assert_eq!(get_contents(&page), forms);
    }
}

#[test]
fn data_strings_match_without_escapes() {
    let home = Home::new();
    let mut server = home.start_mcp_server("--as lead");
    let data = json!({"path": "C:\\logs\\out.txt", "output": "first\nsecond"});
    server.call_tool("send", json!({"type": "note", "content": "report", "data": data}));
    for (query, expected_count) in [("c:\\logs\\out", 1), ("\"first\nsecond\"", 1), ("nsecond", 0)]
    {
        let page = server.call_tool("search", json!({"query": query}));
        assert_eq!(get_contents(&page).len(), expected_count, "{query}");
    }
}

/// Sends `ann` 300 messages from `lead`, of which every 50th contains `Näädle`. Returns a client
/// for `lead`.
fn send_numbered_messages(home: &Home, gateway: &Gateway) -> HttpClient {
    let lead = gateway.create_client(&home.create_token("default", "lead"));
    for number in 0..300 {
        let word = if number % 50 == 7 { "Näädle" } else { "filler" };
        lead.send_message(with_field(build_note(&format!("{word} {number}")), "targets", ["ann"]));
    }
    lead
}

#[test]
fn pages_have_no_gaps() {
    let home = Home::new();
    let gateway = Gateway::start(&home, "--no-rate-limits");
    send_numbered_messages(&home, &gateway);
    for (order_flag, expected_numbers) in
        [("", [7, 57, 107, 157, 207, 257]), ("--latest", [257, 207, 157, 107, 57, 7])]
    {
        let search = format!("search --as ann NÄÄD --limit 4 {order_flag}");
        let first = home.run(&search);
        let cursor = as_str(&first["cursor"]);
        let second = home.run(&format!("{search} --cursor {cursor}"));

        assert_eq!([&first["complete"], &second["complete"]], [false, true]);
        let contents = [get_contents(&first), get_contents(&second)].concat();
        assert_eq!(contents, expected_numbers.map(|number| format!("Näädle {number}")));
        let other_query = format!("search --as ann filler {order_flag} --cursor {cursor}");
        let error = home.expect_failure(&other_query);
        assert_contains(&error, "cursor");
        assert_contains(&error, "filters");
    }
}

#[test]
fn matches_are_limited_by_filters_and_visibility() {
    let home = Home::new();
    let gateway = Gateway::start(&home, "--no-rate-limits");
    let lead = send_numbered_messages(&home, &gateway);
    let bob = gateway.create_client(&home.create_token("default", "bob"));
    let search = |client: &HttpClient, query: &str| {
        get_contents(&client.get_json(&format!("/v2/search?query={query}")))
    };

    assert_eq!(search(&lead, "299+filler"), ["filler 299"]);
    for filter in ["type=other", "source=bob", "mailbox=inbox", "since=2999-01-01"] {
        assert!(search(&lead, &format!("filler&{filter}")).is_empty(), "{filter}");
    }
    // The message type is stored beside the content, and is not searched.
    assert!(search(&lead, "note").is_empty());
    assert!(search(&bob, "filler").is_empty());
}
