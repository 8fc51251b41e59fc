//! The checks of `doctor`: problems in a seat's configuration, and the commands that fix them.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use jiff::SignedDuration;

use super::hook_repository::find_hook_repository;
use super::pins::list_keys;
use crate::context::{Context, Selector};
use crate::error::{Failure, Result};
use crate::format::{Heartbeat, Name, format_truncated_list};
use crate::git::Transport;
use crate::git::exposure::{self, Exposure};
use crate::git::heartbeat::HeartbeatObjects;
use crate::replica::{Replica, Seat, SyncPolicy};
use crate::send::find_checkout;
use crate::trust::{Signer, Tier, WakePolicy};

const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(2);

/// What a check examines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CheckSubject {
    Permissions,
    Helper,
    Seat,
    Reachable,
    Key,
    ConfirmedKeys,
    Alarms,
    Outbox,
    Clock,
    Heartbeats,
    Hooks,
    SecondCopy,
    Private,
    /// Advisory: this check never fails.
    Waking,
    /// One agent client.
    Harnesses,
}

/// One result of `doctor`.
#[derive(Debug, Clone)]
pub(crate) struct CheckResult {
    pub subject: CheckSubject,
    pub hub: Option<String>,
    pub is_ok: bool,
    pub detail: String,
    pub fix: Option<String>,
    /// Only for [`CheckSubject::Harnesses`].
    pub access: Option<ClientAccess>,
}

/// What an agent in one client can do with that client's current settings.
#[derive(Debug, Clone)]
pub(crate) struct ClientAccess {
    pub client: String,
    pub can_send: bool,
    pub can_receive: bool,
}

/// A problem's description and its fix, or `None` if the check passed.
type Problem = Option<(String, String)>;

impl CheckResult {
    fn new(subject: CheckSubject, hub: Option<String>, success_detail: &str, result: Result<Problem>) -> Self {
        let problem = result.unwrap_or_else(|error| {
            let Failure { message, next: hint, .. } = Failure::of(&error);
            Some((message, hint.unwrap_or("fix that error, and run this again".into())))
        });
        let (detail, fix) = problem.unzip();
        Self { subject, hub, is_ok: fix.is_none(), detail: detail.unwrap_or(success_detail.into()), fix, access: None }
    }
}

/// Never fails: an error that prevents a check becomes that check's result.
pub(crate) fn run_checks(context: &Context, selector: &Selector, has_helper: bool) -> Vec<CheckResult> {
    let missing_helper = (
        "git-remote-confer is not on PATH, so git cannot use confer:: remotes".into(),
        "install it beside git-confer: `cargo install` gives both".into(),
    );
    let private_paths = context.home.list_private_paths();
    let mut checks = vec![
        CheckResult::new(
            CheckSubject::Permissions,
            None,
            "keys and state are accessible only to their owner",
            private_paths.map(check_permissions),
        ),
        CheckResult::new(
            CheckSubject::Helper,
            None,
            "git-remote-confer is on PATH",
            Ok((!has_helper).then_some(missing_helper)),
        ),
    ];
    let resolved_hubs = context
        .resolve_hubs(selector)
        .map_err(|error| checks.push(CheckResult::new(CheckSubject::Seat, None, "", Err(error))));
    for resolved_hub in resolved_hubs.unwrap_or_default() {
        context.deadline.renew();
        let (address, first_index) = (Some(resolved_hub.hub.to_string()), checks.len());
        match Replica::open(context, resolved_hub, selector, SyncPolicy::Fetch) {
            Ok(replica) => checks.extend(check_replica(&replica)),
            Err(error) if Failure::of(&error).is_outage() => {
                checks.push(CheckResult::new(CheckSubject::Reachable, address, "", Err(error)));
            }
            Err(error) => checks.push(CheckResult::new(CheckSubject::Seat, address, "", Err(error))),
        }
        checks[first_index..]
            .iter_mut()
            .flat_map(|check| &mut check.fix)
            .for_each(|fix| *fix = context.qualify_advice(fix));
    }
    checks
}

fn get_file_mode(path: &Path) -> Option<u32> {
    Some(path.metadata().ok()?.permissions().mode())
}

fn check_permissions(mut paths: Vec<PathBuf>) -> Problem {
    paths.retain(|path| get_file_mode(path).is_some_and(|mode| mode & 0o077 != 0));
    let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    let quoted_paths = shlex::try_join(paths.iter().map(AsRef::as_ref)).ok().filter(|_| !paths.is_empty())?;
    Some((
        format!("other users have access to {}", format_truncated_list(&paths)),
        format!("run `chmod go-rwx {quoted_paths}`"),
    ))
}

fn check_replica(replica: &Replica) -> Vec<CheckResult> {
    let build_check = |subject, success_detail, result| {
        CheckResult::new(subject, Some(replica.address.to_string()), success_detail, result)
    };
    let is_reachable = replica.require_online().is_ok();
    let mut checks = Vec::new();
    checks.extend((!replica.offline).then(|| {
        build_check(CheckSubject::Reachable, "the hub is reachable", replica.require_online().map(|()| None))
    }));
    let seat = (!replica.roles.is_empty()).then(|| replica.seat());
    match seat {
        Some(Ok(seat)) => {
            let key_result = seat.load_signing_key().map(|_| check_permissions(vec![seat.key_file.clone()]));
            checks.push(build_check(CheckSubject::Key, "the key is the one on the role's card", key_result));
            checks.extend(
                find_checkout(&seat)
                    .map(|_| build_check(CheckSubject::Hooks, "this clone has its hooks", check_hooks(replica))),
            );
            seat.publish_heartbeat();
            let fix = "let the hub accept forced pushes to refs/presence/*; until then, a role that holds a claim adds an empty commit to main";
            let refusal = seat.get_heartbeat_refusal().map(|failure| (failure.message, fix.into()));
            checks.push(build_check(
                CheckSubject::Heartbeats,
                "the hub has not refused this role's last heartbeat",
                Ok(refusal),
            ));
            let advice = check_wake_policy(&seat);
            checks.push(CheckResult {
                is_ok: true,
                ..build_check(CheckSubject::Waking, "every role's mail can start a turn", advice)
            });
        }
        Some(Err(error)) => checks.push(build_check(CheckSubject::Seat, "", Err(error))),
        None => checks.push(build_check(CheckSubject::Seat, "", replica.get_selected_role().map(|_| None))),
    }
    checks.extend([
        build_check(CheckSubject::ConfirmedKeys, "every key is confirmed", check_key_confirmations(replica)),
        build_check(CheckSubject::Alarms, "no alarm is unacknowledged", check_alarms(replica)),
        build_check(CheckSubject::Outbox, "nothing is queued or refused", check_outbox(replica)),
        build_check(CheckSubject::Clock, "no heartbeat disagrees with this clock", check_clock_skew(replica)),
    ]);
    if is_reachable {
        replica.context.deadline.renew();
        checks.push(build_check(CheckSubject::SecondCopy, "its history has a second copy", check_second_copy(replica)));
        checks.push(check_privacy(replica));
    }
    checks
}

fn check_hooks(replica: &Replica) -> Result<Problem> {
    let missing_states: Vec<_> = find_hook_repository(replica.context, None)?
        .list_hook_states()
        .into_iter()
        .filter(|state| !state.installed)
        .collect();
    let detail = format!("this clone lacks {}", format_truncated_list(missing_states.iter().map(|state| state.hook)));
    Ok((!missing_states.is_empty()).then(|| (detail, "run `git confer hooks install`".into())))
}

fn check_key_confirmations(replica: &Replica) -> Result<Problem> {
    let roles: Vec<_> = list_keys(replica)?.into_iter().filter(|key| !key.is_confirmed).map(|key| key.role).collect();
    Ok(roles.first().map(|first_role| {
        let fix = format!(
            "obtain each fingerprint outside the hub, then `git confer confirm-key {first_role} --fingerprint <it>`"
        );
        (format!("nobody has confirmed the key of {}", format_truncated_list(&roles)), fix)
    }))
}

fn check_alarms(replica: &Replica) -> Result<Problem> {
    let alarms = replica.store.list_open_alarms()?;
    let detail = format!("not acknowledged: {}", format_truncated_list(alarms.iter().map(|alarm| alarm.finding.kind)));
    Ok((!alarms.is_empty()).then(|| (detail, "read `git confer alarms`, then `git confer alarms --ack <id>`".into())))
}

fn check_outbox(replica: &Replica) -> Result<Problem> {
    let pending_count = replica.count_pending_entries()?;
    Ok(match replica.store.list_unreported_refusals(None)?.len() {
        _ if pending_count > 0 => {
            Some((format!("{pending_count} message(s) are still queued"), "run `git confer sync`".into()))
        }
        0 => None,
        refused_count => Some((
            format!("{refused_count} queued message(s) were refused"),
            "`git confer outbox`, as their sender, says why".into(),
        )),
    })
}

/// A heartbeat dated in the future shows that a peer's clock is ahead. A heartbeat dated before a local message that
/// its cursor includes shows that the clock is behind.
fn check_clock_skew(replica: &Replica) -> Result<Problem> {
    let (repo, heartbeat_refs) =
        replica.create_transport().list_heartbeat_refs(None).unwrap_or((replica.mirror.clone(), Vec::new()));
    let (objects, pins, seats) = (repo.open_objects()?, replica.store.list_pins()?, replica.store.list_seats()?);
    let local_activity = replica.index.list_topic_activity()?.into_iter().filter(|row| seats.contains_key(&row.author));
    let last_local_message =
        local_activity.map(|row| row.last_seq).max().map(|seq| replica.index.load_message(seq)).transpose()?;
    let mut skews = BTreeMap::<Name, String>::new();
    for (role, id) in heartbeat_refs.into_iter().filter(|(role, _)| !seats.contains_key(role)) {
        let verified = HeartbeatObjects::read(&objects, id)
            .and_then(|objects| Some((objects.parse_and_verify()?, objects.get_commit_time()?)));
        let is_pinned_signer =
            |signer: Option<Signer>| signer.zip(pins.get(&role)).is_some_and(|(signer, pin)| signer.key() == pin.key);
        let Some(((heartbeat, _), signed_at)) = verified.filter(|((_, signer), _)| is_pinned_signer(*signer)) else {
            continue;
        };
        let (time_ahead, cursor_seq) = (
            heartbeat.last_seen.duration_since(replica.context.get_current_time()),
            replica.index.get_seq_after(heartbeat.cursor)?,
        );
        let time_behind = last_local_message
            .as_ref()
            .filter(|message| message.seq < cursor_seq)
            .map(|message| message.time.duration_since(signed_at));
        if time_ahead > MAX_CLOCK_SKEW {
            skews.insert(role.clone(), format!("{role} is {} min ahead", time_ahead.as_mins()));
        } else if let Some(time_behind) = time_behind.filter(|&time_behind| time_behind > MAX_CLOCK_SKEW) {
            skews.insert(role.clone(), format!("{role} is {} min behind", time_behind.as_mins()));
        }
    }
    let fix = "turn on time synchronisation (NTP) on both machines: message dates and `who` depend on it";
    Ok((!skews.is_empty())
        .then(|| (format!("by this machine's clock, {}", format_truncated_list(skews.values())), fix.into())))
}

fn check_second_copy(replica: &Replica) -> Result<Problem> {
    let Some(hub) = Transport::open_local_hub(&replica.address)? else { return Ok(None) };
    let is_from_other_host =
        |heartbeat: &Heartbeat| heartbeat.host.as_ref().is_some_and(|host| host.raw() != replica.context.host);
    if !exposure::is_on_same_device(&hub, &replica.mirror)?
        || replica.list_heartbeats()?.values().any(is_from_other_host)
    {
        return Ok(None);
    }
    for tip in exposure::list_remote_tips(&hub, &replica.context.deadline)? {
        if replica.index.has_commit(tip)? {
            return Ok(None);
        }
    }
    let fix = "move it to a private remote with `git confer hub move <address>`; or in the hub, run \
            `git remote add backup <address>`, and `git push backup main` regularly";
    Ok(Some(("the hub and this machine's mirror of it are on one disk, and no other copy is known".into(), fix.into())))
}

fn check_privacy(replica: &Replica) -> CheckResult {
    let exposure =
        exposure::check_exposure(&replica.address, false, &replica.create_transport(), &replica.context.deadline);
    let is_unchecked = matches!(exposure, Ok(Exposure::NotChecked { .. }));
    let problem = exposure.map(|exposure| match exposure {
        Exposure::Private => None,
        Exposure::Public(public_url) => Some((
            format!("anyone who can reach {public_url} can read it, with no credentials"),
            "make the repository private at its host, and treat its current contents as public".into(),
        )),
        Exposure::NotChecked { .. } => Some((
            "not checked: no address responded to a read without credentials".into(),
            "confirm at its host that the repository is private".into(),
        )),
    });
    let check = CheckResult::new(
        CheckSubject::Private,
        Some(replica.address.to_string()),
        "it cannot be read without credentials",
        problem,
    );
    CheckResult { is_ok: check.is_ok || is_unchecked, ..check }
}

/// Reports the roles whose messages cannot start a turn in this seat's idle agent, and the commands that allow it.
pub(crate) fn check_wake_policy(seat: &Seat) -> Result<Problem> {
    let (replica, record) = (seat.replica, seat.replica.store.load_hub_record()?);
    let project = replica.context.place.get_project_id()?;
    let bindings = replica
        .context
        .place
        .list_bindings()?
        .into_iter()
        .filter(|binding| binding.project.is_some() && binding.project == project);
    let same_project_roles: Vec<_> = bindings
        .flat_map(|binding| binding.seats)
        .filter(|seat| seat.hub == replica.address)
        .map(|seat| seat.role)
        .collect();
    let allows_confirmed_senders = record.tier != Tier::Foreign && record.wake_policy == WakePolicy::Confirmed;
    let mut keys = list_keys(replica)?;
    keys.retain(|key| {
        key.role != seat.role
            && !same_project_roles.contains(&key.role)
            && !(allows_confirmed_senders && key.is_confirmed)
    });
    let commands = [
        (record.tier == Tier::Foreign).then_some("`git confer trust shared --yes`"),
        (!allows_confirmed_senders).then_some("`git confer trust --wake confirmed --yes`"),
        keys.iter().any(|key| !key.is_confirmed).then_some("`git confer confirm-key <role>` for each"),
    ];
    let commands: Vec<_> = commands.into_iter().flatten().collect();
    Ok((!keys.is_empty()).then(|| {
        let roles = format_truncated_list(keys.iter().map(|key| &key.role));
        let detail =
            format!("mail from {roles} cannot start a turn while {} is idle, and waits in its inbox", seat.role);
        (detail, format!("to allow it, an operator runs {}", commands.join(", then ")))
    }))
}
