//! A picture in a tool's result.

use serde::{Deserialize, Serialize};

/// Providers count a token for about 750 pixels, or up to 2.5 for each 1,024.
const PIXELS_PER_TOKEN: u64 = 400;
/// Gemini counts the same for an image of any size.
const LEAST_TOKENS: u64 = 2500;
/// Larger images are scaled down.
const MOST_TOKENS: u64 = 25_000;

/// What `model` may count for an image beyond the usual.
pub(crate) fn surcharge_of(model: &str) -> u64 {
    // It counts 2,833 tokens, and 5,667 for each of up to eight tiles.
    if model.contains("gpt-4o-mini") {
        2833 + 8 * 5667
    } else {
        0
    }
}

/// A PNG, JPEG, GIF or WebP image.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The file.
    pub base64: String,
    /// Its width times its height.
    pub pixels: u64,
}

impl Image {
    /// For the engine.
    #[doc(hidden)]
    pub fn new(media_type: impl Into<String>, base64: String, pixels: u64) -> Self {
        Self {
            media_type: media_type.into(),
            base64,
            pixels,
        }
    }

    pub(crate) fn most_tokens(&self) -> u64 {
        (self.pixels / PIXELS_PER_TOKEN).clamp(LEAST_TOKENS, MOST_TOKENS)
    }

    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}
