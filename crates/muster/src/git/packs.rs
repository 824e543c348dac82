//! Objects as git's packs, in which they travel between machines.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Git, GitError};
use crate::store::records::Pack;

/// A pack is one record of the journal, and is held in memory whole.
pub(crate) const LARGEST_PACK: u64 = 128 << 20;
/// As git's own `fetch.unpackLimit`. Many small packs would slow every later call.
const MOST_LOOSE_OBJECTS: u32 = 100;

/// As input for `--stdin`.
pub(crate) fn range_of<'a>(commit: &str, known: impl IntoIterator<Item = &'a String>) -> String {
    let left_out: String = known.into_iter().map(|own| format!("^{own}\n")).collect();
    format!("{commit}\n{left_out}")
}

impl Git {
    /// All that `commit` needs beside the `known` commits. `None` where that is over [`LARGEST_PACK`].
    pub async fn pack<'a>(
        &self,
        commit: &str,
        known: impl IntoIterator<Item = &'a String>,
    ) -> Result<Option<Pack>, GitError> {
        // `--shallow` also leaves out the files of known commits that are no ancestors.
        let command = "pack-objects --revs --thin --shallow --delta-base-offset --stdout --quiet";
        let range = range_of(commit, known);
        let bytes = self.bytes(command, &[], range.as_bytes()).await?;
        Ok((bytes.len() as u64 <= LARGEST_PACK).then(|| Pack {
            commit: commit.to_owned(),
            objects: BASE64_STANDARD.encode(bytes),
        }))
    }

    pub async fn unpack(&self, pack: &Pack) -> Result<(), GitError> {
        let damaged = || GitError::Unusable(format!("the pack of {} is damaged", pack.commit));
        let bytes = BASE64_STANDARD
            .decode(&pack.objects)
            .map_err(|_| damaged())?;
        // The header has a signature, a version and the number of objects, in four bytes each.
        let count = bytes.as_chunks().0.get(2).ok_or_else(damaged)?;
        let command = match u32::from_be_bytes(*count) {
            0..=MOST_LOOSE_OBJECTS => "unpack-objects -q",
            _ => "index-pack --stdin --fix-thin",
        };
        self.bytes(command, &[], &bytes).await.map(drop)
    }
}
