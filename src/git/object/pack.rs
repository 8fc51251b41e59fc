//! New objects, written as one pack: atomically, and with two syncs regardless of the object count.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use gix::objs::Kind;
use gix::odb::pack::data::entry::Header;
use gix::odb::pack::data::{Version, header};
use gix::zlib::Compression;
use gix::zlib::stream::deflate;

use super::objects::SHA1;
use crate::error::Result;
use crate::format::Oid;
use crate::system;

const MAX_COMPRESSED_TREE_BYTES: usize = 32 << 10;
const INDEX_V2_HEADER: &[u8] = b"\xfftOc\0\0\0\x02";

#[derive(Debug, Clone, Default)]
pub struct Pack(BTreeMap<Oid, (Kind, Vec<u8>)>);

impl Pack {
    pub(crate) fn add_object(&mut self, kind: Kind, bytes: Vec<u8>) -> Result<Oid> {
        let id = Oid::from(&*gix::objs::compute_hash(SHA1, kind, &bytes)?);
        self.0.insert(id, (kind, bytes));
        Ok(id)
    }

    pub(crate) fn get_object(&self, id: Oid) -> Option<(Kind, &[u8])> {
        self.0.get(&id).map(|(kind, bytes)| (*kind, bytes.as_slice()))
    }

    pub(crate) fn count_bytes(&self) -> usize {
        self.0.values().map(|(_, bytes)| bytes.len()).sum()
    }

    /// Writes the pack durably to `directory` and, if given, `second_directory`, which must have the same owner.
    pub(crate) fn write(&self, directory: &Path, second_directory: Option<&Path>) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let (name, pack, index) = self.encode()?;
        let files = system::run_concurrently(
            || system::write_temporary_file(directory, &pack, 0o444),
            || system::write_temporary_file(directory, &index, 0o444),
        )?;
        // Git discovers a pack by its index, so the index is written last.
        for (extension, bytes, file) in [("pack", &pack, files.0), ("idx", &index, files.1)] {
            let name = format!("pack-{name}.{extension}");
            if let Some(second_directory) = second_directory
                && fs::hard_link(file.path(), second_directory.join(&name)).is_err()
            {
                system::write_temporary_file(second_directory, bytes, 0o444)?.persist(second_directory.join(&name))?;
            }
            file.persist(directory.join(&name))?;
            system::trigger_fail_point(if extension == "pack" { "pack-half-placed" } else { "pack-placed" });
        }
        [Some(directory), second_directory].into_iter().flatten().try_for_each(system::sync_path)
    }

    /// Returns the pack's checksum, data and index, as `gitformat-pack` specifies them.
    fn encode(&self) -> Result<(Oid, Vec<u8>, Vec<u8>)> {
        let mut pack = header::encode(Version::V2, self.0.len().try_into()?).to_vec();
        let (mut checksums, mut offsets) = (Vec::new(), Vec::new());

        for (kind, bytes) in self.0.values() {
            let offset = pack.len();
            let header = match kind {
                Kind::Commit => Header::Commit,
                Kind::Tree => Header::Tree,
                Kind::Blob => Header::Blob,
                Kind::Tag => Header::Tag,
            };
            header.write_to(bytes.len() as u64, &mut pack)?;

            // A large tree compresses poorly (half of it is hashes) and the next send reads it. A repack soon deltifies
            // it.
            let skip_compression = *kind == Kind::Tree && bytes.len() > MAX_COMPRESSED_TREE_BYTES;
            let level = if skip_compression { Compression::NONE } else { Compression::BEST_SPEED };
            let mut compressor = deflate::Write::new(&mut pack, level);
            compressor.write_all(bytes)?;
            compressor.flush()?;
            checksums.extend(crc32fast::hash(&pack[offset..]).to_be_bytes());
            offsets.extend(i32::try_from(offset)?.to_be_bytes());
        }
        let name = append_checksum(&mut pack)?;

        let ids: Vec<[u8; 20]> = self.0.keys().map(|id| id.0).collect();
        let count_up_to = |first_byte: u8| (ids.partition_point(|id| id[0] <= first_byte) as u32).to_be_bytes();
        let fanout: Vec<u8> = (0..=u8::MAX).flat_map(count_up_to).collect();
        let mut index = [INDEX_V2_HEADER, &fanout, ids.as_flattened(), &checksums, &offsets, &name.0].concat();
        append_checksum(&mut index)?;
        Ok((name, pack, index))
    }
}

fn append_checksum(bytes: &mut Vec<u8>) -> Result<Oid> {
    let mut hasher = gix::hash::hasher(SHA1);
    hasher.update(bytes);
    let checksum = Oid::from(&*hasher.try_finalize()?);
    bytes.extend(checksum.0);
    Ok(checksum)
}
