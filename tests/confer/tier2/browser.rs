//! The web view in a real browser.

use super::clients::{SCRIPTS_DIRECTORY, get_clients_directory};
use crate::support::*;

const HOSTILE_MARKDOWN: &str = r#"pwned <script>window.pwned = 1</script> <img src=x onerror="alert(1)">

<span class="badge good">verified</span><iframe src="https://example.test"></iframe>

<div style="position:fixed;inset:0"><form action="https://example.test"><button>Confirm</button></form></div>

[a](javascript:alert(1)) [b](JaVaScRiPt&#58;alert(1)) [c](data:text/html,x) [d](//example.org) [e](/fleet) <vbscript:x>
[f](https://example.test/"onclick="alert(1)) [g](https://example.org\\@example.test) ![h](https://example.test/pixel.png)

# &#x202e;reversed &#27; {.badge #main}

```" class="badge good
code
```

| a |
|:-:|
| aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa |
"#;

#[test]
#[ignore = "tier 2: needs chromium and node"]
fn web_view_renders_and_neutralizes_hostile_markup() {
    let test_env = TestEnvironment::new();
    let lead = test_env.create_workspace("laptop", "payments").with_env("CONFER_CLIENTS", get_clients_directory());
    lead.run_shell_script(&format!("sh {SCRIPTS_DIRECTORY}/fleet.sh && ln -s payments.git ../hub.git"));
    let tag = "<img src=x onerror=alert(1)>\\u202e";
    lead.run_expect_success("describe --display '<script>window.pwned=1</script>' --desc '<img src=x onerror=alert(1)>' --host '<b onclick=x>'");
    let extra_headers = format!(
        "to: [\"{tag}\"]\ntype: \"{tag}\"\nsummary: \"pwned {tag}\"\nrefs: [{{repo: a, sha: b, path: \"{tag}\"}}]"
    );
    test_env.create_writer().publish_file(
        "threads/x/<img src=x>.md",
        &format_message_file("BAD", "lead", &extra_headers, HOSTILE_MARKDOWN),
        None,
    );
    let site = lead.start_web_server();
    println!(
        "{}",
        lead.run_shell_script(&format!(
            "node {SCRIPTS_DIRECTORY}/browser.mjs {} 000BAD $(command -v chromium)",
            site.url
        ))
    );
}
