//! A consistent view of a replica, which converts stored messages to query results.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;

use super::board::HolderState;
use super::message::MessageView;
use crate::error::Result;
use crate::fold::{Role, Seq};
use crate::format::Name;
use crate::replica::Replica;
use crate::state::StoredMessage;
use crate::trust::{self, Attribution, Origin, Provenance, Proximity, Tier, Verdict, WakePolicy};

pub(crate) struct Sender {
    pub role: Role,
    pub trust: Verdict,
    pub is_lookalike: bool,
}

/// One consistent view of a replica: one index read transaction and one timestamp, with senders and liveness cached.
/// Drop it before publishing or syncing, which need to write to the index.
pub(crate) struct Snapshot<'a> {
    pub replica: &'a Replica<'a>,
    pub now: Timestamp,
    pub holder_cache: RefCell<BTreeMap<Name, Rc<HolderState>>>,
    hub_address: Arc<str>,
    tier: Tier,
    wake_policy: WakePolicy,
    has_seat: bool,
    project: Option<Name>,
    sender_cache: RefCell<BTreeMap<Name, Rc<Sender>>>,
    _transaction: Option<rusqlite::Transaction<'a>>,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn open(replica: &'a Replica<'a>) -> Result<Self> {
        let check_has_seat = || match replica.roles.as_slice() {
            [role] => Ok(replica.store.get_seat(role)?.is_some()),
            _ => replica.store.has_seats(),
        };
        let (record, has_seat) =
            replica.store.with_read_transaction(|| Ok((replica.store.load_hub_record()?, check_has_seat()?)))?;
        Ok(Self {
            replica,
            now: replica.context.get_current_time(),
            holder_cache: RefCell::default(),
            hub_address: replica.address.to_string().into(),
            tier: record.tier,
            wake_policy: record.wake_policy,
            has_seat,
            project: replica.context.place.get_project_id()?,
            sender_cache: RefCell::default(),
            _transaction: replica.index.begin_read()?,
        })
    }

    fn build_sender(&self, role: Role) -> Result<Sender> {
        // Read after the role: a pin is stored before its role appears.
        let trust = Verdict::from_key_and_pin(role.key, self.replica.store.get_pin(&role.name)?);
        let is_lookalike =
            role.list_other_names().any(trust::has_mixed_scripts) || self.replica.index.is_lookalike(&role.name)?;
        Ok(Sender { role, trust, is_lookalike })
    }

    pub(crate) fn get_sender(&self, name: &Name) -> Result<Rc<Sender>> {
        if let Some(cached) = self.sender_cache.borrow().get(name) {
            return Ok(cached.clone());
        }
        let sender = Rc::new(self.build_sender(self.replica.require_role(name)?)?);
        self.sender_cache.borrow_mut().insert(name.clone(), sender.clone());
        Ok(sender)
    }

    /// Sorted by role.
    pub(crate) fn list_senders(&self) -> Result<Vec<Sender>> {
        let mut roles = self.replica.index.list_roles()?;
        roles.sort_by(|left, right| left.name.cmp(&right.name));
        self.replica.store.with_read_transaction(|| roles.into_iter().map(|role| self.build_sender(role)).collect())
    }

    /// Returns false if `author` is `None`, or if its key in the log differs from its pinned key.
    pub(crate) fn is_trusted_author(&self, author: Option<&Name>) -> Result<bool> {
        author.map_or(Ok(false), |author| Ok(self.get_sender(author)?.trust.status.is_signed()))
    }

    pub(crate) fn build_views(&self, stored: Vec<StoredMessage>) -> Result<Vec<MessageView>> {
        self.replica.store.with_read_transaction(|| stored.into_iter().map(|stored| self.build_view(stored)).collect())
    }

    pub(crate) fn load_views(&self, seqs: impl Iterator<Item = Seq>) -> Result<Vec<MessageView>> {
        self.build_views(seqs.map(|seq| self.replica.index.load_message(seq)).collect::<Result<_>>()?)
    }

    /// Like `load_views`, without the bodies.
    pub(crate) fn load_header_views(&self, seqs: impl Iterator<Item = Seq>) -> Result<Vec<MessageView>> {
        self.build_views(seqs.map(|seq| self.replica.index.load_header(seq)).collect::<Result<_>>()?)
    }

    /// Like `load_views`, but skips messages that are no longer visible in the index.
    pub(crate) fn load_visible_views(&self, seqs: impl Iterator<Item = Seq>) -> Result<Vec<MessageView>> {
        self.build_views(
            seqs.filter_map(|seq| self.replica.index.find_message(seq).transpose()).collect::<Result<_>>()?,
        )
    }

    pub(crate) fn build_view(&self, stored: StoredMessage) -> Result<MessageView> {
        let header = &stored.message.header;
        let signer = header.from.as_name().filter(|_| stored.attribution == Attribution::Signed);
        let sender = signer.map(|role| self.get_sender(&role)).transpose()?;
        let trust = match (&sender, stored.attribution) {
            (Some(sender), _) => sender.trust.clone(),
            (None, Attribution::Forged) => Verdict::FORGED,
            (None, _) => Verdict::NO_KEY,
        };
        let origin = match self.replica.store.find_sent_message(&header.id)? {
            None => Origin::Hub,
            Some((blob, _)) if blob != stored.blob => Origin::Contradictory,
            Some((_, project)) if project.is_some() && project == self.project => Origin::ReadersProject,
            Some(_) => Origin::ThisMachine,
        };
        let has_relay_address = header.from.raw().contains('@');
        let provenance = Provenance {
            has_relay_address,
            is_signed: trust.status.is_signed(),
            reader_has_seat: self.has_seat,
            origin,
        };
        Ok(MessageView {
            hub_address: self.hub_address.clone(),
            commit: stored.commit,
            time: stored.time,
            tier: self.tier,
            wake_policy: self.wake_policy,
            injection_warning: OnceCell::new(),
            proximity: Proximity::from_provenance(provenance),
            fallback_policy: self.replica.context.fallback_policy,
            display_name: sender.as_ref().and_then(|sender| sender.role.get_display_name()).cloned(),
            is_lookalike: sender.is_some_and(|sender| sender.is_lookalike),
            trust,
            ignored_reason: stored.ignored_reason,
            seq: stored.seq,
            blob: stored.blob,
            body_bytes: stored.body_bytes,
            message: stored.message,
        })
    }
}
