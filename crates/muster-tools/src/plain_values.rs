//! Small models put quotes around values that are no text. Where a schema shows that, the quotes are taken off.

use serde_json::Value;

/// Reads each string in `value` as JSON, where `schema` allows no string there and does allow what it holds.
pub fn unquote(value: &mut Value, schema: &Value) {
    let allows = |kind: &str| match &schema["type"] {
        Value::Array(kinds) => kinds.iter().any(|listed| listed == kind),
        only => only == kind,
    };
    if let Value::String(text) = value
        && !allows("string")
    {
        let meant = match text.trim() {
            "True" | "TRUE" => Some(Value::Bool(true)),
            "False" | "FALSE" => Some(Value::Bool(false)),
            json => serde_json::from_str(json).ok(),
        };
        let fits = |meant: &Value| match meant {
            Value::Bool(_) => allows("boolean"),
            Value::Number(number) => allows("number") || (allows("integer") && !number.is_f64()),
            Value::Array(_) => allows("array"),
            Value::Object(_) => allows("object"),
            Value::Null | Value::String(_) => false,
        };
        if let Some(meant) = meant.filter(fits) {
            *value = meant;
        }
    }
    match value {
        Value::Array(items) => {
            for item in items {
                unquote(item, &schema["items"]);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                unquote(field, &schema["properties"][name]);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_what_the_schema_rules_out_as_text_is_read() {
        let list = json!({"type": "array", "items": {"type": "integer"}});
        for (schema, given, meant) in [
            (json!({"type": "boolean"}), "True", json!(true)),
            (json!({"type": ["integer", "null"]}), " 2", json!(2)),
            (json!({"type": "number"}), "2.5", json!(2.5)),
            (list, r#"[1, "2"]"#, json!([1, 2])),
            (json!({"type": "integer"}), "2.5", json!("2.5")),
            (json!({"type": "boolean"}), "maybe", json!("maybe")),
            (json!({"type": ["string", "integer"]}), "2", json!("2")),
            (json!({}), "true", json!("true")),
        ] {
            let mut value = json!({"field": given});
            super::unquote(&mut value, &json!({"properties": {"field": schema}}));
            assert_eq!(value["field"], meant, "{given}");
        }
    }
}
