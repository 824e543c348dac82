//! An image that a tool can show to a model.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use imagesize::ImageType;

/// 5 MB as base64, which is the most that Anthropic takes.
pub(crate) const MOST_IMAGE_BYTES: usize = 3_750_000;
const LONGEST_SIDE: usize = 8000;

/// An image in a format and of a size that providers take.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ImageFile {
    /// Such as `image/png`.
    pub media_type: &'static str,
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
    /// The whole file.
    pub base64: String,
}

/// By a file's first bytes, since providers refuse an image whose type is misstated.
pub(crate) fn media_type_of(start: &[u8]) -> Option<&'static str> {
    match imagesize::image_type(start).ok()? {
        ImageType::Png => Some("image/png"),
        ImageType::Jpeg => Some("image/jpeg"),
        // Text may start with "GIF8" too.
        ImageType::Gif if start.starts_with(b"GIF87a") || start.starts_with(b"GIF89a") => {
            Some("image/gif")
        }
        ImageType::Webp => Some("image/webp"),
        _ => None,
    }
}

impl ImageFile {
    /// An error says why it cannot be shown.
    pub(crate) fn read(bytes: &[u8]) -> Result<Self, String> {
        let media_type = media_type_of(bytes).ok_or("it is no PNG, JPEG, GIF or WebP")?;
        if bytes.len() > MOST_IMAGE_BYTES {
            return Err("it is over 3.75 MB; scale it down first".to_owned());
        }
        let size = imagesize::blob_size(bytes).map_err(|_| "it is damaged")?;
        if size.width.max(size.height) > LONGEST_SIDE {
            return Err(format!(
                "it has a side of over {LONGEST_SIDE} pixels; scale it down first"
            ));
        }
        Ok(Self {
            media_type,
            width: size.width,
            height: size.height,
            base64: BASE64_STANDARD.encode(bytes),
        })
    }

    pub(crate) fn from_base64(text: &str) -> Result<Self, String> {
        Self::read(&BASE64_STANDARD.decode(text).map_err(|_| "it is damaged")?)
    }

    /// What stands for it in a result's text. The digest tells a changed image from a repeated one.
    pub(crate) fn caption(&self) -> String {
        format!(
            "[{}, {} x {} pixels, {:.8}]",
            self.media_type,
            self.width,
            self.height,
            crate::digest(&self.base64)
        )
    }
}
