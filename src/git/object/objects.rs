//! Reads objects, ignoring git configuration and replacement refs.

use std::path::Path;

use anyhow::Context;
use gix::objs::{Exists, Find, FindHeader, Kind};
use gix::odb::pack::cache::lru::MemoryCappedHashmap;
use gix::odb::store::RefreshMode;
use gix::odb::store::init::Options;

use super::tree::TreeCache;
use crate::error::{Code, Result};
use crate::format::{Oid, ParseError};
use crate::git::Pack;

pub(crate) const SHA1: gix::hash::Kind = gix::hash::Kind::Sha1;
const DELTA_CACHE_BYTES: usize = 16 << 20;

impl From<&gix::oid> for Oid {
    fn from(id: &gix::oid) -> Self {
        Self(id.as_bytes().try_into().unwrap_or_default())
    }
}

impl Oid {
    pub(crate) fn to_gix(self) -> gix::ObjectId {
        gix::ObjectId::Sha1(self.0)
    }
}

/// Object stores that are searched in order, after the in-memory `staged` objects.
#[derive(Clone)]
pub struct ObjectDatabase {
    stores: Vec<gix::odb::HandleArc>,
    pub(crate) staged: Pack,
    pub(crate) tree_cache: TreeCache,
}

impl ObjectDatabase {
    pub fn open(directories: &[&Path]) -> Result<Self> {
        let open_store = |directory: &&Path| {
            let mut store = gix::odb::at_opts(directory, SHA1, None, Options::default())
                .and_then(|store| store.into_arc())
                .with_context(|| format!("cannot read objects in {}", directory.display()))?;
            store.refresh_never();
            Ok(store.with_pack_cache(|| Box::new(MemoryCappedHashmap::new(DELTA_CACHE_BYTES))))
        };
        Ok(Self {
            stores: directories.iter().map(open_store).collect::<Result<_>>()?,
            staged: Pack::default(),
            tree_cache: TreeCache::default(),
        })
    }

    /// During a repack, this can return a false negative, but never a false positive.
    pub(crate) fn is_in_first_store(&self, id: Oid) -> bool {
        self.stores.first().is_some_and(|store| store.exists(&id.to_gix()).unwrap_or(false))
    }

    /// The outer error is local: the object cannot be read. The inner error means that the object exceeds `max_bytes`
    /// or is not of `kind`, and is the same for every reader.
    pub(crate) fn read_object(&self, id: Oid, kind: Kind, max_bytes: usize) -> Result<Result<Vec<u8>, ParseError>> {
        let check = |actual_kind: Kind, size: u64| match () {
            () if actual_kind != kind => Err(ParseError::new(format!("it is a {actual_kind}, not a {kind}"))),
            () if size > max_bytes as u64 => {
                Err(ParseError::new(format!("it has {size} bytes, over the limit of {max_bytes}")))
            }
            () => Ok(()),
        };
        if let Some((actual_kind, bytes)) = self.staged.get_object(id) {
            return Ok(check(actual_kind, bytes.len() as u64).map(|()| bytes.to_vec()));
        }
        let read_from = |store: &gix::odb::HandleArc| -> gix::Result<_> {
            if max_bytes != usize::MAX {
                let Some(header) = store.try_header(&id.to_gix())? else { return Ok(None) };
                if let Err(malformed) = check(header.kind, header.size) {
                    return Ok(Some(Err(malformed)));
                }
            }
            let mut buffer = Vec::new();
            let actual_kind = store.try_find(&id.to_gix(), &mut buffer)?.map(|object| object.kind);
            // The buffer's capacity includes the object's delta bases.
            buffer.shrink_to_fit();
            Ok(actual_kind.map(|actual_kind| check(actual_kind, 0).map(|()| buffer)))
        };
        if let Some(result) = self.stores.iter().find_map(|store| read_from(store).ok().flatten()) {
            return Ok(result);
        }
        // Rescan the packs only after a miss, in case a repack has moved the object.
        for mut store in self.stores.iter().cloned() {
            store.refresh = RefreshMode::AfterAllIndicesLoaded;
            if let Some(result) = read_from(&store).map_err(|error| build_corruption_error(id, error))? {
                return Ok(result);
            }
        }
        Err(build_corruption_error(id, "it is missing"))
    }
}

fn build_corruption_error(id: Oid, reason: impl std::fmt::Display) -> anyhow::Error {
    let failure = Code::CorruptState.with_message(format!("cannot read object {id}: {reason}"));
    failure.with_hint("`git confer reconnect` repairs this machine's mirror; `git fsck` checks a hub or a clone").into()
}
