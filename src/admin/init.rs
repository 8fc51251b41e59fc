//! Creating a hub.

use super::join::{Identity, Joining, check_binding, choose_key_file, join_address};
use super::relocate::reuse_address;
use crate::context::{Context, generate_random_u128};
use crate::error::{Code, Result};
use crate::format::{Layout, Manifest, PEER_ID_PATH, quote_shell_word};
use crate::git::{Author, Transport};
use crate::replica::{Conflict, PublishOutcome, Replica, Seat, SyncPolicy, Transaction};
use crate::trust::{Tier, find_secret};

/// Creates a hub and joins it. If the same seat repeats the call, it only joins.
pub(crate) fn init_hub(context: &Context, joining: &Joining, layout: Layout) -> Result<Identity> {
    joining.card.validate_fields(find_secret)?;
    let address = match &joining.hub {
        Some(argument) => context.parse_new_address(argument)?,
        None => context.place.resolve_own_hub(&context.place.lock_bindings(&context.deadline)?)?.ok_or_else(|| {
            let failure = Code::BadInput.with_message("this is not a git repository, so it has no hub of its own");
            failure.with_hint(
                "run this in a project, or specify an address: `git confer init <path or URL> --role <role>`",
            )
        })?,
    };
    check_binding(context, &address, joining)?;
    joining.signing_key.as_ref().map(|_| choose_key_file(context, joining, None)).transpose()?;
    Transport::ensure_repository(&address)?;
    reuse_address(context, &address)?;
    let replica = Replica::load(context, &address)?;
    if replica.create_transport().has_no_branches()? && replica.store.load_hub_record()?.id.is_none() {
        create_root_commit(
            &replica,
            &Seat { replica: &replica, role: joining.role.clone(), key_file: choose_key_file(context, joining, None)? },
            layout,
        )?;
    } else {
        replica.sync(SyncPolicy::Fetch)?;
        replica.require_online()?;
        if replica.index.get_tip()?.is_none() {
            let failure = Code::NotAHub.with_message(format!(
                "{address} has branches, but no `main`, and a new hub needs an empty repository"
            ));
            return Err(failure
                .with_hint("create an empty repository, with no README or first commit, and give its address")
                .into());
        }
        if replica.store.get_seat(&joining.role)?.is_none()
            || (layout == Layout::Flat && replica.store.load_hub_record()?.layout != layout)
        {
            let failure = Code::AlreadyExists.with_message(format!(
                "there is already a {} hub at {address}",
                replica.store.load_hub_record()?.layout
            ));
            let address_argument =
                joining.hub.as_ref().map(|_| format!(" {}", quote_shell_word(&address))).unwrap_or_default();
            return Err(failure
                .with_hint(format!("run `git confer join{address_argument} --role {}`", joining.role))
                .into());
        }
    }
    join_address(context, address, joining)
}

/// Publishes a new hub's root commit.
fn create_root_commit(replica: &Replica, seat: &Seat, layout: Layout) -> Result<()> {
    let lock = replica.acquire_lock()?;
    let author = Author { role: &seat.role, key: &seat.load_signing_key()?, time: replica.context.get_current_time() };
    let (transport, mut transaction) = (replica.create_transport().with_write_lock()?, Transaction::begin(&lock)?);
    let initial_files = Manifest { layout }.build_initial_files(generate_random_u128()?);
    let files: Vec<_> = initial_files.iter().map(|(path, text)| (*path, text.as_str())).collect();
    // No role exists yet, so these commits bypass validation.
    let root = transaction.commit_builder.commit(author, "confer: initialize hub", &files)?;
    if layout == Layout::Flat {
        transaction.commit_builder.commit(author, "confer: declare hub id", &[(PEER_ID_PATH, &format!("{root}\n"))])?;
    }
    let reason = match transaction.publish(&transport)? {
        PublishOutcome::Published => return replica.store.update_hub_record(|record| record.tier = Tier::Own),
        PublishOutcome::Conflict(Conflict::LostRace(reason)) | PublishOutcome::Unknown(reason) => reason,
        PublishOutcome::Conflict(Conflict::Rejected(failure)) => failure.message,
    };
    lock.fetch_and_accept(&transport)?;
    // If a concurrent `init` won the race, the caller joins that hub.
    let failure =
        Code::Unreachable.with_message(format!("the hub was not created: {reason}")).with_hint("run this again");
    if replica.index.get_tip()?.is_some() { Ok(()) } else { Err(failure.into()) }
}
