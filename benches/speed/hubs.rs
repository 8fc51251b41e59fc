//! Synthetic hubs: four topics; a fifth of the messages are requests, most of them finished.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use git_confer::format::{Layout, Manifest, Message, MessageId, Name};
use git_confer::internal::{Author, CommitBuilder, MAIN_REF, Repo, SigningKey};
use jiff::{SignedDuration, Timestamp};

const WORDS: [&str; 12] =
    ["build", "lexer", "index", "retry", "schema", "deploy", "branch", "review", "queue", "socket", "flaky", "trace"];

#[derive(Clone, Copy)]
pub struct HubSpec {
    pub layout: Layout,
    pub message_count: usize,
    pub role_count: usize,
}

impl HubSpec {
    pub fn new(layout: Layout, messages: usize) -> Self {
        Self { layout, message_count: messages, role_count: 8 }
    }
}

pub fn generate_text(rng: &mut fastrand::Rng, count: usize) -> String {
    (0..count).map(|_| WORDS[rng.usize(..WORDS.len())]).collect::<Vec<_>>().join(" ")
}

/// Returns a directory with `hub.git` and `keys/agent<n>`. It is generated once, and cached in the target directory.
pub fn ensure_template(spec @ HubSpec { layout, message_count, role_count }: HubSpec) -> Result<PathBuf> {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("hubs/{layout}-{message_count}-{role_count}"));
    if !directory.exists() {
        eprintln!("generating a {layout} hub of {message_count} messages");
        git_confer::internal::create_directory_atomically(&directory, |directory| generate_hub(directory, spec))?;
    }
    Ok(directory)
}

fn generate_hub(directory: &Path, HubSpec { layout, message_count, role_count }: HubSpec) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(message_count as u64);
    let hub = Repo::new(directory.join("hub.git"));
    hub.init_bare()?;
    fs::create_dir(directory.join("keys"))?;
    let build_role =
        |index: usize| Ok((format!("agent{index}").parse::<Name>()?, SigningKey::from_seed(&[index as u8; 32])));
    let roles = (0..role_count).map(build_role).collect::<Result<Vec<_>>>()?;
    let start_time = Timestamp::from_second(Timestamp::now().as_second() - 60 * message_count as i64)?;
    let build_author = |index: usize, time| Author { role: &roles[index].0, key: &roles[index].1, time };

    let mut builder = CommitBuilder::new(hub.open_objects()?, None)?;
    let scaffold = Manifest { layout }.build_initial_files(1);
    let files: Vec<_> = scaffold.iter().map(|(path, text)| (*path, text.as_str())).collect();
    builder.commit(build_author(0, start_time), "init", &files)?;
    for (index, (role, key)) in roles.iter().enumerate() {
        let file = directory.join(format!("keys/{role}"));
        fs::write(&file, key.to_openssh("")?)?;
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600))?;
        fs::write(file.with_extension("pub"), key.to_public_key().to_string())?;
        let card = format!("---\ndisplay: {role}\npubkey: {}\n---\n", key.to_public_key());
        builder.commit(build_author(index, start_time), "join", &[(&format!("roles/{role}.md"), &card)])?;
    }

    let (mut open, mut claimed) = (VecDeque::new(), VecDeque::new());
    for index in 0..message_count {
        let time = start_time + SignedDuration::from_mins(index as i64);
        let id = MessageId::generate(time, rng.u128(..), [].iter());
        let from = rng.usize(..role_count);
        let to = (from + rng.usize(1..role_count)) % role_count;
        let (kind, from, to, request_id) = match rng.usize(..5) {
            0 => {
                open.push_back((id.clone(), from, to));
                ("request", from, to, None)
            }
            1 if let Some((request, requester, claimant)) = open.pop_front() => {
                claimed.push_back((request.clone(), requester, claimant));
                ("claim", claimant, requester, Some(request))
            }
            2 if let Some((request, requester, claimant)) = claimed.pop_front() => {
                ("done", claimant, requester, Some(request))
            }
            _ => ("note", from, to, None),
        };
        let (topic, word_count) = (rng.usize(..4), rng.usize(10..90));
        let (summary, body, of_header) = (
            generate_text(&mut rng, 6),
            generate_text(&mut rng, word_count),
            request_id.map(|id| format!("of: {id}\n")).unwrap_or_default(),
        );
        let text = format!(
            "---\nid: {id}\nfrom: agent{from}\ntype: {kind}\nts: {time}\nto:\n- agent{to}\ntopic: topic{topic}\n\
            {of_header}summary: {summary}\n---\n\n{body}\n"
        );
        let path = builder.allocate_message_path(&Message::parse(text.as_bytes())?, layout, time)?;
        let tip = builder.commit(build_author(from, time), kind, &[(&path, &text)])?;
        if index % 500 == 499 || index + 1 == message_count {
            hub.store_pack(&builder.into_pack())?;
            hub.set_ref(MAIN_REF, tip)?;
            builder = CommitBuilder::new(hub.open_objects()?, Some(tip))?;
        }
    }
    let repack_args = ["repack", "-adq", "--no-write-bitmap-index"];
    let repack_status = Command::new("git").arg("--git-dir").arg(hub.as_path()).args(repack_args).status()?;
    ensure!(repack_status.success(), "git repack failed: {repack_status}");
    Ok(())
}
