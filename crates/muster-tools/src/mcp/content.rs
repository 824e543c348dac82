//! An MCP result as text and images. All else is described, because its bytes would only cost tokens.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::{ImageFile, Output};

const MOST_IMAGES: usize = 4;

pub(super) fn as_output(result: CallToolResult) -> Output {
    let mut images = Vec::new();
    let blocks = result.content.into_iter();
    let mut parts: Vec<String> = blocks.map(|block| as_text(block, &mut images)).collect();
    if parts.is_empty() {
        parts.extend(result.structured_content.map(|value| value.to_string()));
    }
    Output {
        is_error: result.is_error == Some(true),
        images,
        ..Output::text(parts.join("\n"))
    }
}

fn as_text(block: ContentBlock, images: &mut Vec<ImageFile>) -> String {
    let not_shown = |what: &str, base64: &str| {
        format!("[{what}, about {} bytes, not shown]", base64.len() / 4 * 3)
    };
    match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Image(image) => match ImageFile::from_base64(&image.data) {
            Ok(_) if images.len() == MOST_IMAGES => not_shown(&image.mime_type, &image.data),
            Ok(file) => {
                let caption = file.caption();
                images.push(file);
                caption
            }
            Err(why) => format!("[{}, not shown: {why}]", image.mime_type),
        },
        ContentBlock::Audio(audio) => not_shown(&audio.mime_type, &audio.data),
        ContentBlock::ResourceLink(link) => format!("[link to {}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
            ResourceContents::BlobResourceContents { uri, blob, .. } => not_shown(&uri, &blob),
            _ => "[a resource of an unknown kind]".to_owned(),
        },
        _ => "[content of an unknown kind]".to_owned(),
    }
}
