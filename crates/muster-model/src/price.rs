//! Prices and limits of the models that muster knows.

use serde::{Deserialize, Serialize};

use crate::Usage;

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// Prompt tokens.
    pub input: f64,
    /// Reply tokens.
    pub output: f64,
    /// Prompt tokens read from the cache. Left out: as `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<f64>,
    /// Prompt tokens written to the cache. Left out: as `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
    #[serde(skip)]
    long_prompt: Option<Surcharge>,
}

/// Factors on the whole call once its prompt has more than `above` tokens.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Surcharge {
    above: u64,
    input: f64,
    output: f64,
}

impl Price {
    /// A price with no separate cache rates.
    pub const fn new(input: f64, output: f64) -> Self {
        Self {
            input,
            output,
            cache_read: None,
            cache_write: None,
            long_prompt: None,
        }
    }

    const fn cached(self, read: f64, write: Option<f64>) -> Self {
        Self {
            cache_read: Some(read),
            cache_write: write,
            ..self
        }
    }

    const fn above(self, above: u64, input: f64, output: f64) -> Self {
        Self {
            long_prompt: Some(Surcharge {
                above,
                input,
                output,
            }),
            ..self
        }
    }

    /// Whether every rate is a finite number, zero or more.
    pub fn is_valid(&self) -> bool {
        let rates = [
            Some(self.input),
            Some(self.output),
            self.cache_read,
            self.cache_write,
        ];
        rates
            .into_iter()
            .flatten()
            .all(|rate| rate.is_finite() && rate >= 0.0)
    }

    /// What a call cost.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let plain = usage
            .input
            .saturating_sub(usage.cache_read)
            .saturating_sub(usage.cache_write);
        let input = plain as f64 * self.input
            + usage.cache_read as f64 * self.cache_read.unwrap_or(self.input)
            + usage.cache_write as f64 * self.cache_write.unwrap_or(self.input);
        self.total(usage.input, input, usage.output as f64 * self.output)
    }

    /// The most that a call of this size can cost, at the dearest rate that could apply.
    pub fn worst_case(&self, input: u64, output: u64) -> f64 {
        let dearest = [self.cache_read, self.cache_write]
            .into_iter()
            .flatten()
            .fold(self.input, f64::max);
        self.total(input, input as f64 * dearest, output as f64 * self.output)
    }

    fn total(&self, prompt_tokens: u64, input: f64, output: f64) -> f64 {
        match self
            .long_prompt
            .filter(|surcharge| prompt_tokens > surcharge.above)
        {
            Some(surcharge) => (input * surcharge.input + output * surcharge.output) / 1e6,
            None => (input + output) / 1e6,
        }
    }
}

/// Provider, model, context window in tokens, price.
const KNOWN: [(&str, &str, u64, Price); 12] = [
    (
        "anthropic",
        "claude-fable-5-2",
        1_000_000,
        Price::new(8.0, 40.0).cached(0.2, Some(10.0)),
    ),
    (
        "anthropic",
        "claude-opus-5-6",
        1_000_000,
        Price::new(4.0, 20.0).cached(0.2, Some(5.0)),
    ),
    (
        "anthropic",
        "claude-sonnet-5-6",
        1_000_000,
        Price::new(2.0, 10.0).cached(0.1, Some(2.5)),
    ),
    (
        "anthropic",
        "claude-haiku-5-5",
        1_000_000,
        Price::new(0.1, 0.5)
            .cached(0.01, Some(0.125))
            .above(100_000, 5.0, 5.0),
    ),
    ("openai", "gpt-6.3-astra", 922_000, gpt(8.0, 40.0, 0.4)),
    ("openai", "gpt-6.2-sol", 922_000, gpt(2.0, 10.0, 0.1)),
    ("openai", "gpt-6.1-terra", 922_000, gpt(1.0, 5.0, 0.05)),
    ("openai", "gpt-6-luna", 922_000, gpt(0.1, 0.5, 0.01)),
    (
        "xai",
        "grok-4.7",
        500_000,
        Price::new(2.0, 6.0)
            .cached(0.5, None)
            .above(200_000, 2.0, 2.0),
    ),
    (
        "gemini",
        "gemini-3.8-flash",
        1_048_576,
        Price::new(0.75, 3.75).cached(0.075, None),
    ),
    (
        "gemini",
        "gemini-4-carbon",
        1_048_576,
        Price::new(4.0, 20.0).cached(0.2, None),
    ),
    (
        "deepseek",
        "deepseek-flash",
        1_000_000,
        Price::new(0.3, 1.2).cached(0.006, None),
    ),
];

const fn gpt(input: f64, output: f64, cache_read: f64) -> Price {
    Price::new(input, output)
        .cached(cache_read, Some(input * 1.25))
        .above(272_000, 2.0, 1.5)
}

/// The context window and price of a known model.
pub(crate) fn known(provider: &str, model: &str) -> Option<(u64, Price)> {
    KNOWN
        .iter()
        .find(|(known_provider, known_model, ..)| {
            *known_provider == provider && *known_model == model
        })
        .map(|&(_, _, window, price)| (window, price))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cached_tokens_and_long_prompts_have_their_own_rates() {
        let (_, sol) = known("openai", "gpt-6.2-sol").unwrap();
        let usage = Usage {
            input: 100_000,
            output: 1000,
            cache_read: 50_000,
            cache_write: 10_000,
        };
        assert!((sol.cost(&usage) - (0.08 + 0.005 + 0.025 + 0.01)).abs() < 1e-12);
        assert!((sol.cost(&Usage::new(300_000, 1000)) - (1.2 + 0.015)).abs() < 1e-12);
        assert!((sol.worst_case(100_000, 1000) - 0.26).abs() < 1e-12);
    }
}
