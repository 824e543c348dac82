//! The JSON Schema of a tool's arguments, from their type.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

/// A type's doc comment, and its schema without the parts that only cost tokens.
pub fn schema_for<P: JsonSchema>() -> (String, Value) {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<P>();
    schema.remove("title");
    let description = schema
        .remove("description")
        .and_then(|text| text.as_str().map(|text| text.replace('\n', " ")));
    let mut schema = schema.to_value();
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    if schema["type"] == "object"
        && let Some(keywords) = schema.as_object_mut()
        && let Value::Object(properties) = keywords
            .entry("properties")
            .or_insert_with(|| serde_json::json!({}))
    {
        for (name, property) in properties {
            trim_property(property, required.iter().any(|required| required == name));
        }
    }
    (description.unwrap_or_default(), schema)
}

fn trim_property(property: &mut Value, required: bool) {
    let Some(keywords) = property.as_object_mut() else {
        return;
    };
    // An optional argument is left out rather than null, and some providers refuse a list of types.
    if let Some(Value::Array(types)) = keywords.get("type")
        && let [kind, null] = types.as_slice()
        && null == "null"
        && !required
    {
        keywords.insert("type".to_owned(), kind.clone());
    }
    if keywords
        .get("type")
        .is_some_and(|kind| kind == "integer" || kind == "number")
    {
        keywords.shift_remove("format");
    }
}
