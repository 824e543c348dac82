//! The images in a conversation. Each is stored once, with its result, and sent with every later request.

use muster_model::{Image, Message};
use muster_tools::ImageFile;

/// Anthropic refuses large images in a request of over 20, and Gemini a request of over 20 MB.
const MOST_IMAGES: usize = 20;
const MOST_BYTES: usize = 16 << 20;

pub(super) const NO_ROOM: &str =
    "\n[not shown: this reply's results hold too many images; read it again]";
const NOT_SHOWN: &str = "\n[not shown: this model takes no images, or refused one of these]";

pub(super) fn image_of(file: ImageFile) -> Image {
    let pixels = (file.width * file.height) as u64;
    Image::new(file.media_type, file.base64, pixels)
}

pub(super) fn in_messages(messages: &[Message]) -> impl Iterator<Item = &Image> {
    let results = messages.iter().flat_map(|message| match message {
        Message::Results(results) => results.as_slice(),
        _ => &[],
    });
    results.flat_map(|result| &result.images)
}

pub(super) fn any_in(messages: &[Message]) -> bool {
    in_messages(messages).next().is_some()
}

/// Whether these are within a `1 / parts` share of what one request may hold.
pub(super) fn fit<'a>(images: impl Iterator<Item = &'a Image>, parts: usize) -> bool {
    let sizes: Vec<usize> = images.map(|image| image.base64.len()).collect();
    sizes.len() <= MOST_IMAGES / parts && sizes.iter().sum::<usize>() <= MOST_BYTES / parts
}

pub(super) fn without_images(messages: &[Message]) -> Vec<Message> {
    let mut messages = messages.to_vec();
    for message in &mut messages {
        let Message::Results(results) = message else {
            continue;
        };
        for result in results
            .iter_mut()
            .filter(|result| !result.images.is_empty())
        {
            result.images.clear();
            result.text.push_str(NOT_SHOWN);
        }
    }
    messages
}
