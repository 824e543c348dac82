//! `debate`: pro, then con, for each round, each seeing all so far. Then the judge's ruling.

use super::Steps;
use super::rounds::between_rounds;
use crate::types::{Halt, Prompt};

pub(super) async fn debate(steps: &Steps, topic: &str, rounds: u32) -> Result<String, Halt> {
    // Each step follows from the stored ones before it, so the topic is all that could differ.
    let steps = &steps.with_inputs(topic)?;
    let mut record = Prompt::new(format!("The motion: {topic}"));
    for round in 1..=rounds {
        let mut speeches = Vec::new();
        for (side, stance) in [("pro", "for"), ("con", "against")] {
            let prompt = record.clone().then(format!(
                "Round {round} of {rounds}. Argue {stance} the motion."
            ));
            let speech = steps
                .ask_with(&format!("debate/round/{round}/{side}"), side, prompt)
                .await?;
            speeches.push(format!("{side}: {}", speech.text));
            record = record.section(format_args!("Round {round}, {stance}"), speech.text);
        }
        if round < rounds {
            between_rounds(steps, "debate", round, &speeches.join("\n\n")).await?;
        }
    }
    let ruling = steps
        .ask_with("debate/judge", "judge", record.then("Give your ruling."))
        .await?;
    Ok(ruling.text)
}
