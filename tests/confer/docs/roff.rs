//! Converts the Markdown subset that `docs/` uses to a man page.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

fn escape_text(text: &str) -> String {
    let escape = |character: char| match character {
        '\\' => r"\e".into(),
        '-' => r"\-".into(),
        '\n' => "\n\\&".into(),
        character if character.is_ascii() => character.to_string(),
        character => format!(r"\[u{:04X}]", character as u32),
    };
    text.trim_end_matches('\n').chars().map(escape).fold(r"\&".into(), |output: String, piece| output + &piece)
}

/// A table becomes a list: its first column is the term, and each other cell is prefixed with its heading.
pub fn from_markdown(page: &str, markdown: &str) -> String {
    let (name, section) = page.rsplit_once('.').unwrap();
    let mut roff = format!(".TH {name} {section} \"\" git-confer");
    let (mut headings, mut column, mut in_head) = (Vec::<String>::new(), 0, false);
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        let piece = match event {
            Event::Start(Tag::Heading { level: HeadingLevel::H1, .. }) => {
                format!("\n.SH NAME\n{} \\- ", escape_text(name))
            }
            Event::End(TagEnd::Heading(HeadingLevel::H1)) => "\n.SH DESCRIPTION".into(),
            Event::Start(Tag::Heading { .. }) => "\n.SS ".into(),
            Event::Start(Tag::Paragraph) => "\n.PP\n".into(),
            Event::Start(Tag::Item) => "\n.IP \\(bu 2\n".into(),
            Event::Start(Tag::CodeBlock(_)) => "\n.IP\n.nf\n".into(),
            Event::End(TagEnd::CodeBlock) => "\n.fi".into(),
            Event::Start(Tag::TableHead) | Event::End(TagEnd::TableHead) | Event::Start(Tag::TableRow) => {
                (column, in_head) = (0, matches!(event, Event::Start(Tag::TableHead)));
                headings.retain(|_| !in_head);
                continue;
            }
            Event::Start(Tag::TableCell) => {
                column += 1;
                match column {
                    _ if in_head => {
                        headings.push(String::new());
                        continue;
                    }
                    1 => "\n.TP\n".into(),
                    _ if headings.len() == 2 => "\n".into(),
                    2 => format!("\n{}: ", headings[1]),
                    _ => format!("\n.br\n{}: ", headings[column - 1]),
                }
            }
            Event::Text(text) => escape_text(&text),
            Event::Code(code) => format!(r"\fB{}\fR", escape_text(&code)),
            Event::SoftBreak => "\n".into(),
            _ => continue,
        };
        headings.last_mut().filter(|_| in_head).unwrap_or(&mut roff).push_str(&piece);
    }
    roff + "\n"
}
