//! Renders a peer's Markdown as inert HTML: no raw HTML, images or classes. Only HTTP and HTTPS links are kept, each
//! followed by its host.

use askama::filters::{Html, escape};
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use crate::format::Untrusted;

/// Deeper nesting slows browsers down and makes the page size unbounded.
const MAX_DEPTH: usize = 24;

fn escape_html(text: &str) -> String {
    escape(Untrusted::from(text).to_multiline(), Html).map(|text| text.to_string()).unwrap_or_default()
}

/// Returns the opening and the closing HTML for a link or an image.
fn build_link_tags(url: &str, is_image: bool) -> (String, String) {
    let label = if is_image { "image: " } else { "" };
    let parsed_url = gix::Url::try_from(url).ok().filter(|_| url.starts_with("https://") || url.starts_with("http://"));
    // A browser reads a backslash as a slash, and would go to another host than the one shown.
    match parsed_url.as_ref().and_then(gix::Url::host).filter(|_| !url.contains('\\')) {
        Some(host) => (
            format!("<a href=\"{}\" rel=\"noopener noreferrer nofollow\" target=\"_blank\">{label}", escape_html(url)),
            format!("</a> <small>({})</small>", escape_html(host)),
        ),
        None => {
            (label.into(), format!(" <small>({})</small>", escape_html(&Untrusted::from(url).to_truncated_line(80))))
        }
    }
}

pub fn to_html(body: &Untrusted) -> String {
    let (mut closing_tags, mut depth, mut html) = (Vec::new(), 0, String::new());
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    // An entity can encode any character, so text is sanitised after parsing.
    let sanitize_text = |text: &str| Untrusted::from(text).to_multiline().into();
    let events = Parser::new_ext(body.raw(), options).map(|event| match event {
        Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => Event::Text(sanitize_text(&text)),
        Event::Code(text) => Event::Code(sanitize_text(&text)),
        Event::SoftBreak => Event::HardBreak,
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Heading { .. }) => {
            Event::Start(Tag::Heading { level: HeadingLevel::H4, id: None, classes: Vec::new(), attrs: Vec::new() })
        }
        Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H4)),
        // Alignment would be an inline style, which the Content Security Policy blocks.
        Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
        Event::Start(ref tag @ (Tag::Link { ref dest_url, .. } | Tag::Image { ref dest_url, .. })) => {
            let (opening_tag, closing_tag) = build_link_tags(dest_url, matches!(tag, Tag::Image { .. }));
            closing_tags.push(closing_tag);
            Event::InlineHtml(opening_tag.into())
        }
        Event::End(TagEnd::Link | TagEnd::Image) => Event::InlineHtml(closing_tags.pop().unwrap_or_default().into()),
        event => event,
    });
    let is_within_depth_limit = |event: &Event| {
        depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
        depth <= MAX_DEPTH as i32
    };
    pulldown_cmark::html::push_html(&mut html, events.take_while(is_within_depth_limit));
    if depth > 0 { format!("<pre>{}</pre>", escape_html(body.raw())) } else { html }
}
