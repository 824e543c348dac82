//! Answers that must be JSON and fit a schema.

use muster_tools::unquote;
use serde_json::Value;

use super::json::json_values;
use super::{Expect, Misfit};
use crate::team::OutputSchema;
use crate::types::text::brief;

const LISTED_ERRORS: usize = 8;

pub(super) fn expect(schema: &Value) -> Expect<'static> {
    let validator = OutputSchema::compile(schema);
    let wanted = schema.clone();
    let read = move |text: &str| {
        let read = validator
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|validator| last_that_fits(text, &wanted, validator));
        read.map_err(|what| Misfit {
            what,
            request: "Answer again with only the JSON.".to_owned(),
        })
    };
    Expect {
        read: Box::new(read),
        repairs: 1,
        schema: schema.clone(),
        schema_helps_at_once: true,
    }
}

fn last_that_fits(text: &str, schema: &Value, validator: &OutputSchema) -> Result<Value, String> {
    let mut values = json_values(text);
    values.iter_mut().for_each(|value| unquote(value, schema));
    if let Some(index) = values
        .iter()
        .rposition(|value| validator.faults(value).is_empty())
    {
        return Ok(values.swap_remove(index));
    }
    let last = values.last().ok_or("Your answer is not JSON.")?;
    let mut what = "Your answer does not fit the schema:".to_owned();
    for fault in validator.faults(last).iter().take(LISTED_ERRORS) {
        what.push_str(&format!("\n- {}", brief(fault, 300)));
    }
    Err(what)
}
