//! An MCP result as text. What is not text is described, because its bytes would only cost tokens.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::Output;

pub(super) fn as_output(result: CallToolResult) -> Output {
    let mut parts: Vec<String> = result.content.into_iter().map(as_text).collect();
    if parts.is_empty() {
        parts.extend(result.structured_content.map(|value| value.to_string()));
    }
    Output {
        is_error: result.is_error == Some(true),
        ..Output::text(parts.join("\n"))
    }
}

fn as_text(block: ContentBlock) -> String {
    let not_shown = |what: &str, base64: &str| {
        format!("[{what}, about {} bytes, not shown]", base64.len() / 4 * 3)
    };
    match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Image(image) => not_shown(&image.mime_type, &image.data),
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
